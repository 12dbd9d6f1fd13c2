const POLL_MS = 400;
const OFFLINE = "The demo is not answering. Is it still running?";

const $ = (id) => document.getElementById(id);
const log = $("log");
const input = $("input");

let editing = null; // { id, draft } while a sent message is in the input box

// Strings among the children become text nodes, never markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(label, onClick) {
  return Object.assign(element("button", "", label), { type: "button", onclick: onClick });
}

// Paths are relative, so each request carries the token in the page's own URL.
async function call(method, path, body) {
  const response = await fetch(path, { method, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error(OFFLINE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

function report(problem) {
  $("problem").textContent = problem;
  $("problem").hidden = !problem;
}

async function act(method, path, body) {
  try {
    await call(method, path, body);
    report("");
    return true;
  } catch (error) {
    report(error.message);
    return false;
  }
}

async function press(id, label) {
  try {
    const { toast } = await call("POST", `messages/${id}/click`, { text: label });
    report(toast?.type === "success" ? "" : (toast?.content ?? "Carryon did not answer the click."));
  } catch (error) {
    report(error.message);
  }
}

$("attach").onclick = () => $("picker").click();
$("picker").onchange = async ({ target }) => {
  for (const file of target.files) {
    const sent = await fetch(`attachments?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
    report(sent.ok ? "" : `${file.name} could not be sent. The limit is 30 MB.`);
  }
  target.value = "";
};

// Drawing

const drawn = new WeakMap();

// Redraws only the children whose items changed, so selections and scroll positions survive.
function sync(parent, items, draw) {
  let changed = false;
  items.forEach((item, index) => {
    const old = parent.children[index];
    const state = JSON.stringify(item);
    if (old && drawn.get(old) === state) return;
    const node = draw(item);
    drawn.set(node, state);
    if (old) old.replaceWith(node);
    else parent.append(node);
    changed = true;
  });
  while (parent.children.length > items.length) parent.lastChild.remove();
  return changed;
}

function drawBlock({ html, code, text, image, file }) {
  if (image) return Object.assign(element("img", "picture"), { src: `attachments/${image}`, alt: "An image" });
  if (file) return Object.assign(element("a", "file", text), { href: `attachments/${file}`, download: text });
  if (html !== undefined) return Object.assign(element("div", "markdown"), { innerHTML: html });
  return code !== undefined ? element("pre", "", code) : element("p", "plain", text);
}

function drawMessage(message) {
  if (message.recalled) return element("p", "recalled", "A message was recalled");
  const { id, header, quote, from_bot: fromBot, editable_text: text } = message;
  const title = header && element("div", "title", header.title);
  const body = element("div", "body", quote && element("p", "quote", quote), ...message.blocks.map(drawBlock));
  const buttons = message.buttons.map((label) => button(label, () => press(id, label)));
  if (buttons.length) body.append(element("div", "buttons", ...buttons));
  const bubble = element("div", header ? "bubble card" : "bubble", title, body);
  if (header) bubble.dataset.colour = header.colour;
  const footer = element(
    "footer",
    "",
    message.seen && element("span", "", "On it"),
    message.changed && element("span", "", fromBot ? "Updated" : "Edited"),
    text && button("Edit", () => startEditing(id, text)),
    text && button("Recall", () => recall(id)),
  );
  return element("article", fromBot ? "bot" : "person", bubble, footer);
}

function drawFile([name, content]) {
  return element("section", "", element("h3", "", name), content && element("pre", "", content));
}

const scrollToEnd = () => (log.scrollTop = log.scrollHeight);

async function refreshMessages() {
  const messages = await call("GET", "messages");
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  if (sync(log, messages, drawMessage) && atEnd) scrollToEnd();
}

async function refreshFiles() {
  sync($("files"), await call("GET", "files"), drawFile);
}

async function poll(refresh, interval) {
  try {
    await refresh();
    if ($("problem").textContent === OFFLINE) report("");
  } catch (error) {
    if (error.message === OFFLINE) report(OFFLINE);
  }
  setTimeout(poll, interval, refresh, interval);
}

// Writing

function fitInput() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

function setInput(text) {
  input.value = text;
  fitInput();
  $("editing").hidden = !editing;
  $("suggestions").hidden = Boolean(editing);
  $("send").textContent = editing ? "Save" : "Send";
}

function startEditing(id, text) {
  editing = { id, draft: editing ? editing.draft : input.value };
  setInput(text);
  input.focus();
}

function stopEditing() {
  const { draft } = editing;
  editing = null;
  setInput(draft);
}

function recall(id) {
  if (editing?.id === id) stopEditing();
  act("DELETE", `messages/${id}`);
}

function send(text) {
  scrollToEnd();
  return act("POST", "messages", { text });
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  const text = input.value;
  if (!text.trim()) return;
  if (editing) {
    if ((await act("PUT", `messages/${editing.id}`, { text })) && editing) stopEditing();
  } else {
    setInput("");
    if (!(await send(text)) && !input.value) setInput(text);
  }
};

input.onkeydown = (event) => {
  // Safari ends a composition before the keydown that confirms it, which only key code 229 reveals.
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Escape" && editing) stopEditing();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    $("composer").requestSubmit();
  }
};

input.oninput = fitInput;
$("cancel").onclick = stopEditing;
$("toggle").onclick = () => $("toggle").setAttribute("aria-expanded", $("workspace").classList.toggle("open"));

const setup = await call("GET", "setup");
$("banner").textContent = setup.banner;
$("suggestions").append(...setup.suggestions.map((text) => button(text, () => send(text))));
$("workspace").hidden = $("toggle").hidden = !setup.workspace;
if (setup.audit) Object.assign($("audit"), { href: setup.audit, hidden: false });
poll(refreshMessages, POLL_MS);
if (setup.workspace) poll(refreshFiles, 2 * POLL_MS);
