// Unsaved changes to one kind of label, with undo. A draft survives a reload of its tab.

import { isSameValue, packValue, unpackValue } from "./label_values.js";

export class LabelDraft {
  #undoStack = [];
  #redoStack = [];

  /** `label` is the saved state from the API. */
  constructor(storageKey, label) {
    this.storageKey = storageKey;
    this.label = label;
    const stored = JSON.parse(sessionStorage.getItem(storageKey));
    const isPending = stored && !isSameValue(stored.state.value, label.value);
    this.baseRevision = isPending ? stored.baseRevision : label.revision;
    this.state = isPending ? stored.state : this.#getSavedState();
  }

  #getSavedState() {
    return { value: this.label.value, suggestion: null };
  }

  get isDirty() {
    return !isSameValue(this.state.value, this.label.value);
  }

  get hasConflict() {
    return this.isDirty && this.baseRevision !== this.label.revision;
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  #setState(state) {
    this.state = state;
    if (!this.isDirty) this.baseRevision = this.label.revision;
    const { baseRevision, storageKey } = this;
    if (this.isDirty) sessionStorage.setItem(storageKey, JSON.stringify({ state, baseRevision }));
    else sessionStorage.removeItem(storageKey);
  }

  /** Replace the value; `suggestion` records which model it came from, if any. */
  replaceValue(value, suggestion) {
    if (isSameValue(value, this.state.value)) return;
    this.#undoStack.push(this.state);
    this.#redoStack = [];
    this.#setState({ value, suggestion });
  }

  discardChanges() {
    this.replaceValue(this.label.value, null);
  }

  undo() {
    if (!this.canUndo) return;
    this.#redoStack.push(this.state);
    this.#setState(this.#undoStack.pop());
  }

  redo() {
    if (!this.canRedo) return;
    this.#undoStack.push(this.state);
    this.#setState(this.#redoStack.pop());
  }

  /** Adopt the label that the server now holds. Unsaved changes are kept. */
  updateLabel(label) {
    const wasDirty = this.isDirty;
    this.label = label;
    this.#setState(wasDirty ? this.state : this.#getSavedState());
  }
}

export function extractLabel({ labels, source, revision }, kind) {
  return { value: unpackValue(labels, kind), sourceValue: unpackValue(source, kind), revision };
}

export function describeProvenance({ value, suggestion }, kind) {
  if (!suggestion) return null;
  const isModified = !isSameValue(value, unpackValue(suggestion.labels, kind));
  return `${isModified ? "Corrected" : "Model-labelled"} suggestion of ${suggestion.study} ${suggestion.run}`;
}

/** Return the changed drafts over the stored edit or, without changes, the confirmed label. */
export function buildEdit(drafts, stored, activeKind) {
  const changed = [...drafts].filter(([, draft]) => draft.isDirty);
  if (!changed.length) {
    const labels = {
      ...stored.edited,
      [activeKind]: packValue(drafts.get(activeKind).state.value),
    };
    return { labels, expected_revision: stored.revision };
  }
  const labels = { ...stored.edited };
  const suggestedLabels = {};
  for (const [kind, { state, label }] of changed) {
    labels[kind] = isSameValue(state.value, label.sourceValue) ? null : packValue(state.value);
    suggestedLabels[kind] = labels[kind] && state.suggestion?.labels[kind];
  }
  const suggestion = changed.find(([kind]) => suggestedLabels[kind])?.[1].state.suggestion;
  return {
    labels,
    suggestion: suggestion && {
      study: suggestion.study,
      run: suggestion.run,
      labels: suggestedLabels,
    },
    expected_revision: Math.min(...changed.map(([, draft]) => draft.baseRevision)),
  };
}
