import { createButton, createCard, createElement, createTag } from "./dom.js";
import { formatDate } from "./format.js";
import { describeValue, unpackValue } from "./label_values.js";

function createEntry(edit, isConflict, onRestore) {
  const values = Object.keys(edit.labels)
    .map((kind) => unpackValue(edit.labels, kind))
    .filter(Boolean);
  const provenance =
    edit.suggestion && `from a suggestion of ${edit.suggestion.study} ${edit.suggestion.run}`;
  return createElement(
    "li",
    createElement(
      "div",
      values.map(describeValue).join(", ") || "reset to source",
      " ",
      isConflict && createTag("conflict", "conflict, not applied"),
    ),
    createElement(
      "div.note",
      [edit.author, formatDate(edit.created_at), provenance].filter(Boolean).join(" · "),
    ),
    edit.note && createElement("q", edit.note),
    createButton("Restore", () => onRestore(edit), { className: "link" }),
  );
}

/** List a shot's saved and rejected edits, the latest first. */
export function createHistoryCard({ revisions, conflicts }, onRestore) {
  const edits = [...revisions, ...conflicts]
    .toReversed()
    .sort((a, b) => new Date(b.created_at) - new Date(a.created_at));
  const entries = edits.map((edit) => createEntry(edit, conflicts.includes(edit), onRestore));
  return entries.length > 0 && createCard("Edit history", createElement("ol.history", entries));
}
