// The label panel of the shot page: drafts, saving, conflicts and history.

import { requestJson } from "./api.js";
import {
  createButton,
  createElement,
  createErrorNotice,
  createField,
  createNote,
  createTag,
  setChildren,
} from "./dom.js";
import { formatDate } from "./format.js";
import { buildEdit, describeProvenance, extractLabel, LabelDraft } from "./label_draft.js";
import { createHistoryCard } from "./label_history.js";
import { drawLabels } from "./label_lanes.js";
import { LABEL_TOOLS } from "./label_tools.js";
import { describeValue, isSameValue, unpackValue } from "./label_values.js";
import { isTyping } from "./timeline_viewer.js";

const TEST_SHOT_NOTE = "A test shot is labeled without the model's predictions or suggestion.";
const BLIND_TITLE = "A shot that is labeled with the model's help never enters the test split.";

/** Dispatches "modechange" when editing starts or ends, and "save". */
export class LabelEditor extends EventTarget {
  isEditing = false;
  isBlind = false;
  #suggestion = null;
  #suggestionError = null;
  #status = null;
  #isSaving = false;

  /** `loadSuggestion` resolves to the model's labels. It is false if there is no champion. */
  constructor({ path, labels, viewer, defaultAuthor, isTestShot, loadSuggestion, signal }) {
    super();
    Object.assign(this, { path, labels, viewer, isTestShot, loadSuggestion });
    this.classes = labels.classes.map(({ name }) => name);
    this.colors = new Map(labels.classes.map(({ name, color }) => [name, color]));
    const { kinds } = labels;
    this.kind = kinds[0];
    this.drafts = new Map(
      kinds.map((kind) => [kind, new LabelDraft(`${path}/${kind}`, extractLabel(labels, kind))]),
    );
    this.tools = new Map(kinds.map((kind) => [kind, new LABEL_TOOLS[kind](this)]));
    const author = localStorage.getItem("author") ?? defaultAuthor;
    this.authorInput = createElement("input", { value: author, required: true, maxLength: 100 });
    this.noteInput = createElement("input", { maxLength: 2000, placeholder: "optional" });
    this.element = createElement("section.card.stack.editor");
    this.historyElement = createElement("div.stack");
    viewer.addEventListener("viewchange", () => this.render());
    document.addEventListener("keydown", (event) => this.#handleKey(event), { signal });
    addEventListener("beforeunload", (event) => this.isDirty && event.preventDefault(), { signal });
    this.render();
  }

  get draft() {
    return this.drafts.get(this.kind);
  }

  get value() {
    return this.draft.state.value;
  }

  get isDirty() {
    return this.drafts.values().some((draft) => draft.isDirty);
  }

  get hasConflict() {
    return this.drafts.values().some((draft) => draft.hasConflict);
  }

  setValue(value) {
    // A first label that is made beside a visible suggestion counts as assisted by it.
    const isAssisted = this.draft.label.value == null && this.#getSuggestedValue();
    this.#change(() =>
      this.draft.replaceValue(value, isAssisted ? this.#suggestion : this.draft.state.suggestion),
    );
  }

  #change(action) {
    action();
    this.#status = null;
    this.render();
  }

  /** With `isBlind`, and always for a test shot, nothing that a model made is shown. */
  async startEditing({ isBlind = false } = {}) {
    this.isBlind = isBlind || this.isTestShot;
    this.#setEditing(true);
    if (this.isBlind || !this.loadSuggestion) return;
    try {
      this.#suggestion ??= await this.loadSuggestion();
    } catch (error) {
      this.#suggestionError = `No suggestion: ${error.message}`;
    }
    if (this.isEditing && this.value == null) this.#applySuggestion();
    this.render();
  }

  #stopEditing() {
    this.drafts.forEach((draft) => draft.discardChanges());
    this.#setEditing(false);
  }

  #setEditing(isEditing) {
    this.#change(() => (this.isEditing = isEditing));
    this.dispatchEvent(new Event("modechange"));
  }

  #applySuggestion() {
    const value = this.#getSuggestedValue();
    if (value) this.#change(() => this.draft.replaceValue(value, this.#suggestion));
  }

  #getSuggestedValue() {
    return !this.isBlind && this.#suggestion && unpackValue(this.#suggestion.labels, this.kind);
  }

  #updateLabels(labels) {
    this.labels = labels;
    this.drafts.forEach((draft, kind) => draft.updateLabel(extractLabel(labels, kind)));
  }

  /** An unchanged source label can be saved too, which confirms it and ends its review. */
  #canSave() {
    const canConfirm =
      this.value != null &&
      this.labels.edited[this.kind] == null &&
      this.labels.origins[this.kind] !== "model-labelled";
    return this.isDirty ? !this.hasConflict : canConfirm;
  }

  async save() {
    if (this.#isSaving || !this.#canSave() || !this.authorInput.reportValidity()) return;
    localStorage.setItem("author", this.authorInput.value);
    this.#isSaving = true;
    this.#change(() => {});
    try {
      const json = {
        ...buildEdit(this.drafts, this.labels, this.kind),
        author: this.authorInput.value,
        note: this.noteInput.value,
      };
      this.#updateLabels(await requestJson(this.path, { method: "PUT", json }));
      this.dispatchEvent(new Event("save"));
      this.drafts.forEach((draft) => draft.discardChanges());
      this.noteInput.value = "";
      this.#status = createElement(
        "p.notice.success",
        { role: "status" },
        "Saved. The next run uses this label.",
      );
    } catch (error) {
      if (error.body?.labels) this.#updateLabels(error.body.labels);
      if (!this.hasConflict)
        this.#status = createErrorNotice({
          message: `Not saved; your changes are kept in this tab. ${error.message}`,
        });
    }
    this.#isSaving = false;
    this.render();
  }

  #handleKey(event) {
    const key = event.key.toLowerCase();
    const hasModifier = event.ctrlKey || event.metaKey;
    if (this.isEditing && hasModifier && key === "s") {
      event.preventDefault();
      document.activeElement.blur();
      this.save();
    }
    if (isTyping(event) || event.altKey || this.#isSaving || !this.kind) return;
    if (!this.isEditing) {
      if (key === "l" && !hasModifier) this.startEditing();
    } else if (hasModifier) {
      if (key === "z") this.#change(() => (event.shiftKey ? this.draft.redo() : this.draft.undo()));
      if (key === "y") this.#change(() => this.draft.redo());
    } else if (key === "m") {
      this.#applySuggestion();
    } else {
      this.viewer.tool.handleKey(key, this.viewer.cursorTime);
    }
  }

  /** `activeValue` replaces the draft's value during a drag. */
  drawLanes(activeValue = this.draft?.state.value) {
    const lanes = [...this.drafts].map(([kind, draft]) => ({
      title: kind === "elm_times" ? "ELMs" : "label",
      value: kind === this.kind ? activeValue : draft.state.value,
    }));
    if (this.isEditing) lanes.push({ title: "saved", value: this.draft.label.value });
    const suggestedValue = this.isEditing && this.#getSuggestedValue();
    if (suggestedValue) lanes.push({ title: "model", value: suggestedValue });
    drawLabels(this.viewer, lanes, activeValue, this.colors);
  }

  render() {
    // Replacing a focused input fires its change event, which would render again.
    if (this.isRendering) return;
    this.isRendering = true;
    this.viewer.tool = this.isEditing && !this.#isSaving ? this.tools.get(this.kind) : null;
    this.viewer.element.classList.toggle("editing", this.isEditing);
    this.element.inert = this.#isSaving;
    setChildren(
      this.element,
      this.isEditing ? this.#createEditingControls() : this.#createSummary(),
    );
    setChildren(
      this.historyElement,
      createHistoryCard(this.labels, (edit) => this.#restoreEdit(edit)),
    );
    this.drawLanes();
    this.isRendering = false;
  }

  #createSummary() {
    if (!this.kind) return createNote("No study or label setting defines a label for this device.");
    const createRow = ([kind, { label }]) =>
      createElement(
        "div",
        createElement("strong", `${kind === "disruption" ? "Label" : LABEL_TOOLS[kind].title}: `),
        describeValue(label.value),
        " ",
        createTag(this.labels.origins[kind] && "origin", this.labels.origins[kind]),
      );
    return [
      [...this.drafts].map(createRow),
      this.labels.is_pending && createNote("The latest edit is pending until the next run."),
      createElement(
        "div.toolbar",
        createButton("Edit labels", () => this.startEditing(), {
          className: "primary",
          title: "L",
        }),
        this.loadSuggestion &&
          !this.isTestShot &&
          createButton("Edit without the model", () => this.startEditing({ isBlind: true }), {
            title: BLIND_TITLE,
          }),
      ),
    ];
  }

  #createEditingControls() {
    const { draft } = this;
    const tool = this.tools.get(this.kind);
    const createTab = (kind) =>
      createButton(LABEL_TOOLS[kind].title, () => this.#change(() => (this.kind = kind)), {
        ariaPressed: kind === this.kind,
      });
    const createAction = (text, title, isEnabled, action) =>
      createButton(text, () => this.#change(action), { title, disabled: !isEnabled });
    const sourceValue = draft.label.sourceValue;
    return [
      this.drafts.size > 1 && createElement("div.toolbar", [...this.drafts.keys()].map(createTab)),
      createElement(
        "div",
        createElement("h3", describeValue(this.value)),
        createNote(describeProvenance(draft.state, this.kind)),
      ),
      this.hasConflict && this.#createConflictNotice(),
      tool.createControls(),
      createElement(
        "div.toolbar",
        createAction("Undo", "Ctrl+Z", draft.canUndo, () => draft.undo()),
        createAction("Redo", "Ctrl+Shift+Z", draft.canRedo, () => draft.redo()),
        this.#getSuggestedValue() &&
          createAction("Use suggestion", "M", true, () => this.#applySuggestion()),
        createAction(
          "Reset to source",
          describeValue(sourceValue),
          !isSameValue(sourceValue, this.value),
          () => draft.replaceValue(sourceValue, null),
        ),
      ),
      createNote(this.isTestShot ? TEST_SHOT_NOTE : this.#suggestionError),
      createElement(
        "div.controls",
        createField("Author", this.authorInput),
        createField("Note", this.noteInput),
      ),
      this.#status,
      createElement(
        "div.toolbar",
        createButton(
          this.isDirty || !this.#canSave() ? "Save" : "Confirm label",
          () => this.save(),
          { className: "primary", title: "Ctrl+S", disabled: !this.#canSave() },
        ),
        createButton(this.isDirty ? "Discard" : "Done", () => this.#stopEditing()),
      ),
      createNote(tool.help),
    ];
  }

  #createConflictNotice() {
    const { author, created_at } = this.labels.revisions.at(-1);
    const saveOwnLabels = () => {
      this.drafts.forEach((draft) => (draft.baseRevision = this.labels.revision));
      this.save();
    };
    const discardOwnLabels = () =>
      this.#change(() => this.drafts.forEach((draft) => draft.discardChanges()));
    const savedText = describeValue(this.draft.label.value);
    return createElement(
      "div.notice.error.conflict",
      { role: "alert" },
      createElement(
        "p",
        createElement("strong", "Conflict. "),
        `${author} saved this shot on ${formatDate(created_at)}, while you were editing: ${savedText}. `,
        'The lane "saved" shows that version.',
      ),
      createElement(
        "div.toolbar",
        createButton("Keep mine", saveOwnLabels),
        createButton("Take theirs", discardOwnLabels),
      ),
    );
  }

  #restoreEdit({ labels, suggestion }) {
    this.drafts.forEach((draft, kind) =>
      draft.replaceValue(
        unpackValue(labels, kind) ?? draft.label.sourceValue,
        suggestion?.labels[kind] && suggestion,
      ),
    );
    this.startEditing({ isBlind: this.isBlind });
  }
}
