"""Charts of the knowledge base: the graph that the network uses, and the paper's semantic view."""

from textwrap import wrap
from xml.sax.saxutils import escape

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.elm.knowledge.graph import RELATIONS, Edge, list_node_names
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.reporting.charts import ALERT_COLOR, Chart, PlotlyTrace, get_color

_RELATION_COLORS = dict(zip(RELATIONS, map(get_color, (0, 1, 2, 4, 6)), strict=True))


def create_graph_chart(knowledge: KnowledgeBase) -> Chart:
    definitions = knowledge.schema.definitions
    names = [*map(escape, list_node_names(definitions))]
    column_sizes = (len(definitions.evidence), len(definitions.prototypes), len(definitions.states))
    positions = np.array(
        [(x, (row + 0.5) / size) for x, size in enumerate(column_sizes) for row in range(size)]
    )
    traces = [_create_edge_trace(edge, names, positions) for edge in knowledge.schema.edges]
    for trace in {trace["name"]: trace for trace in reversed(traces)}.values():
        trace["showlegend"] = True
    labels = [
        {
            "x": x,
            "y": y,
            "text": name,
            "showarrow": False,
            "bgcolor": "#fff",
            "bordercolor": "#888",
            "xanchor": ("right", "center", "left")[int(x)],
            "font": {"size": 10},
        }
        for name, (x, y) in zip(names, positions.tolist(), strict=True)
    ]
    layout = {
        "height": 620,
        "xaxis": {"visible": False},
        "yaxis": {"visible": False, "range": [1, 0]},
        "annotations": labels,
        "margin": {"l": 0, "r": 0, "b": 0},
    }
    return Chart(
        title="Knowledge graph",
        note="Evidence, prototypes and states. An edge's width is its support on the construction "
        "shots, shown when you point at its middle. Dotted edges could not be measured.",
        wide=True,
        figure={"data": traces, "layout": layout},
    )


def create_semantic_chart(knowledge: KnowledgeBase) -> Chart:
    nodes: list[tuple[str, str, str, float]] = []
    for aspect, groups in _group_by_aspect(knowledge).items():
        nodes.append((aspect, "", aspect, 0))
        leaf_area = 1 / max(1, sum(map(len, groups.values())))
        for group_index, (group, leaves) in enumerate(groups.items()):
            group_id = f"{aspect} {group_index}"
            nodes.append((group_id, aspect, group, 0))
            for leaf_index, leaf in enumerate(leaves):
                nodes.append((f"{group_id} {leaf_index}", group_id, leaf, leaf_area))
    ids, parents, labels, values = zip(*nodes, strict=True)
    treemap = {
        "type": "treemap",
        "ids": ids,
        "parents": parents,
        "labels": ["<br>".join(wrap(escape(text), 16, break_long_words=False)) for text in labels],
        "values": values,
        "hoverinfo": "label",
        "sort": False,
    }
    layout = {
        "height": 620,
        "treemapcolorway": ["#bcdcf0", "#f8e0ab", "#b9e5d8", "#f0d2e3"],
        "margin": {"l": 0, "r": 0, "b": 0, "t": 20},
    }
    return Chart(
        title="Semantic view",
        note="The same knowledge by the paper's four aspects. Click a part to enlarge it.",
        wide=True,
        figure={"data": [treemap], "layout": layout},
    )


def _create_edge_trace(edge: Edge, names: list[str], positions: FloatArray) -> PlotlyTrace:
    start = positions[edge.source]
    end = positions[edge.target]
    midpoint = (start + end) / 2
    if start[0] == end[0]:
        # An edge within a column curves inward, and further if it points upward.
        offset = 0.06 + 0.3 * abs(end[1] - start[1]) + 0.05 * (end[1] < start[1])
        midpoint[0] += offset if start[0] == 0 else -offset
    legend_name = "contradicted by the shots" if edge.contradicted else edge.relation
    support = "not measurable" if edge.support is None else f"{edge.support:+.2f}"
    x, y = np.array([start, midpoint, end]).T.round(3).tolist()
    return {
        "x": x,
        "y": y,
        "mode": "lines",
        "name": legend_name,
        "legendgroup": legend_name,
        "opacity": 0.65,
        "showlegend": False,
        "hoverinfo": "text",
        "text": ["", f"{names[edge.source]} {edge.relation} {names[edge.target]}: {support}", ""],
        "line": {
            "color": ALERT_COLOR if edge.contradicted else _RELATION_COLORS[edge.relation],
            "width": 0.7 + 3 * abs(edge.support or 0),
            "dash": "dot" if edge.support is None else "dash" if edge.contradicted else "solid",
            "shape": "spline",
        },
    }


def _group_by_aspect(knowledge: KnowledgeBase) -> dict[str, dict[str, list[str]]]:
    """Return the leaf labels by aspect and group."""
    schema = knowledge.schema
    definitions = schema.definitions
    signal_by_role = map_roles_to_signals(schema.config, schema.data_schema.table_schema.signals)
    case_classes = knowledge.case_index.class_fractions.argmax(1)
    case_shots = {
        state: knowledge.case_index.shots[case_classes == class_index]
        for class_index, state in enumerate(schema.data_schema.classes)
    }
    return {
        "Principle": {
            "co-occurrence": [f"{one} with {other}" for one, other, _ in definitions.co_occurs],
            "transitions": [f"{one} to {other}" for one, other, _ in definitions.transitions_to],
        },
        "Recognition": {
            signal_by_role.get(role, f"{role} (absent)"): [
                name for name, evidence in definitions.evidence.items() if evidence.role == role
            ]
            for role in definitions.roles
        },
        "Classification": {
            state: [name for name, item in definitions.prototypes.items() if item.state == state]
            for state in definitions.states
        },
        "Event": {
            state: [f"{len(shots)} cases from {len(set(shots))} shots"]
            for state, shots in case_shots.items()
        },
    }
