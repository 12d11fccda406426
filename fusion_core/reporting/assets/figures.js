// Draws the Plotly figures of the offline report and of the web app.

const AXIS = {
  automargin: true,
  gridcolor: "#e9edf2",
  zeroline: false,
  ticklabelstandoff: 3,
  exponentformat: "e",
  title: { standoff: 6 },
};

const TEMPLATE = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 11, color: "#1c2430" },
    xaxis: AXIS,
    yaxis: AXIS,
    margin: { l: 45, r: 10, t: 24, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", maxheight: 0.4 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  },
};

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

export function drawFigure(element, figure, config = {}) {
  const layout = { ...figure.layout, template: TEMPLATE };
  return Plotly.react(element, figure.data, layout, { ...CONFIG, ...config });
}
