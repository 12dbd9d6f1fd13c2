// The input box: writing, editing and attaching.

import { $, say } from "./dom.js";
import { act, call, report } from "./server.js";

const input = $("input");
let editing = null; // { id, draft } while a sent message is in the input box
let saving = false;

function fitInput() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

function setInput(text) {
  input.value = text;
  fitInput();
  $("editing").hidden = !editing;
  $("send").dataset.text = editing ? "save" : "send";
  $("send").textContent = say($("send").dataset.text);
}

export function startEditing(id, text) {
  editing = { id, draft: editing ? editing.draft : input.value };
  setInput(text);
  input.focus();
}

// With an id, this ends the editing of that message only.
export function stopEditing(id = editing?.id) {
  if (!editing || editing.id !== id) return;
  const { draft } = editing;
  editing = null;
  setInput(draft);
}

async function save(text) {
  const { id } = editing;
  saving = true;
  if (await act("PUT", `messages/${id}`, { text })) stopEditing(id);
  saving = false;
}

// `chat` has `send(url, text)`, `url(path, query)`, `sent(answer)` and `fileLimit()`.
export function connect(chat) {
  $("composer").onsubmit = async (event) => {
    event.preventDefault();
    const text = input.value;
    if (!text.trim() || saving) return;
    if (editing) return save(text);
    setInput("");
    const url = chat.url("messages", { mention: $("mention").getAttribute("aria-pressed") });
    if (!(await chat.send(url, text))) setInput([text, input.value].filter(Boolean).join("\n"));
  };

  // One file that cannot be sent does not stop the others, and each one is named.
  $("picker").onchange = async ({ target }) => {
    const files = [...target.files];
    const problems = [];
    target.value = "";
    for (const file of files) {
      try {
        if (file.size > chat.fileLimit()) throw new Error(say("too_large", { name: file.name }));
        await chat.sent(await call("POST", chat.url("attachments", { name: file.name }), file));
      } catch (error) {
        problems.push(error.message);
      }
    }
    report(problems.join("\n"));
  };
}

input.onkeydown = (event) => {
  // Safari ends a composition before the keydown that confirms it, which only key code 229 reveals.
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Escape") stopEditing();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    if (!event.repeat) $("composer").requestSubmit();
  }
};

input.oninput = fitInput;
$("cancel").onclick = () => stopEditing();
$("attach").onclick = () => $("picker").click();
$("mention").onclick = ({ target }) => target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") === "false");
