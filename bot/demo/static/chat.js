// The page shows one place at a time: a chat, or a topic in it. The URL's fragment names it, so Back and reload work.

import { connect, startEditing, stopEditing } from "./composer.js";
import { $, say, speak, sync } from "./dom.js";
import { drawFile, drawMessage, drawWaiting } from "./draw.js";
import { announce, follow, laidOut } from "./scroller.js";
import { act, call, report } from "./server.js";
import { drawSuggestions } from "./suggestions.js";

const POLL_MS = 400;

let setup = null;
let place = null;
let topics = [];
let beforeFork = null; // These are the ids of the topics that were there when /fork was sent from here.
let asked = 0; // This numbers the refreshes, so that a late answer does not replace a newer one.
let drawn = 0;

const url = (path, query = {}) => `${path}?${new URLSearchParams({ ...place, ...query })}`;

function open(chat, topic = "") {
  if (place.chat === chat && place.topic === topic) return;
  history.pushState(null, "", `#${chat}${topic && `/${topic}`}`);
  arrive();
}

function arrive() {
  const [chat, topic = ""] = location.hash.slice(1).split("/");
  if (chat !== place?.chat) topics = [];
  place = Object.hasOwn(setup.menus, chat) ? { chat, topic } : { chat: "direct", topic: "" };
  drawn = asked;
  beforeFork = null;
  stopEditing();
  report("");
  for (const id of ["log", "waiting"]) $(id).replaceChildren();
  drawFrame();
  follow();
  refresh();
}

// Drawing

function drawFrame() {
  const { chat, topic } = place;
  for (const tab of document.querySelectorAll("[data-chat]")) tab.setAttribute("aria-current", tab.dataset.chat === chat);
  $("topic").hidden = !topic;
  $("back").textContent = say(`back_${chat}`);
  $("group-about").hidden = chat !== "group" || Boolean(topic);
  $("mention").hidden = chat !== "group";
  $("welcome").hidden = true;
  drawSuggestions({ chat, menu: setup.menus[chat], send: suggest });
}

async function loadSetup() {
  setup = await call("GET", "setup");
  speak(setup.language, setup.words);
  $("banner").textContent = setup.banner;
  $("welcome-text").textContent = say(setup.workspace ? "welcome_scripted" : "welcome_own");
  $("project").hidden = $("show-project").hidden = !setup.workspace;
  if (setup.audit) Object.assign($("audit"), { href: setup.audit, hidden: false });
  if (place) drawFrame();
  else arrive();
}

function drawView({ messages, waiting, asking }) {
  const { chat, topic } = place;
  const changed = sync($("log"), messages, (message) => drawMessage(message, on));
  sync($("waiting"), waiting, (suggestion) => drawWaiting(suggestion, on));
  $("welcome").hidden = chat !== "direct" || messages.length > 0;
  $("topic-title").textContent = topics.find(({ id }) => id === topic)?.title ?? "";
  $("input").placeholder = say(asking ? "write_answer" : topic ? "write_topic" : chat === "group" ? "write_new_topic" : "write");
  laidOut();
  if (changed) announce();
}

async function refresh() {
  const number = ++asked;
  try {
    if (!setup) return await loadSetup();
    const [view, files] = await Promise.all([call("GET", url("messages")), call("GET", url("files"))]);
    if (view.language !== setup.language) await loadSetup();
    if (number <= drawn) return;
    drawn = number;
    topics = view.topics;
    if ($("problem").textContent === say("offline")) report("");
    sync($("files"), files, drawFile);
    drawView(view);
    // After /fork, the conversation goes on in the topic that the bot begins.
    const fork = beforeFork && topics.find(({ id }) => id !== place.topic && !beforeFork.has(id));
    if (fork && !$("input").value) open(place.chat, fork.id);
  } catch (error) {
    if (number > drawn) report(error.message);
  }
}

// Acting

async function sent({ topic }) {
  if (topic) open(place.chat, topic);
  follow();
  await refresh();
}

async function send(path, text) {
  const known = new Set(topics.map(({ id }) => id));
  const answer = await act("POST", path, { text });
  if (!answer) return false;
  await sent(answer);
  beforeFork = /^[/／]fork\b/i.test(text) ? known : null;
  return true;
}

// From the group's list of topics, a suggestion goes to the first one, since most need a conversation to act on.
function suggest(text) {
  if (place.chat === "group" && !place.topic && topics.length) open("group", topics[0].id);
  return send(url("suggestions"), text);
}

const on = {
  open: (topic) => open(place.chat, topic),
  edit: startEditing,
  cancel: (id) => act("DELETE", `suggestions/${id}`).then(refresh),
  recall(id) {
    stopEditing(id);
    return act("DELETE", `messages/${id}`).then(refresh);
  },
  async press(id, label) {
    const answer = await act("POST", `messages/${id}/click`, { text: label });
    if (answer && answer.toast?.type !== "success") report(answer.toast?.content ?? say("no_response"));
    await refresh();
  },
};

connect({ url, send, sent, fileLimit: () => setup.file_limit });
for (const tab of document.querySelectorAll("[data-chat]")) tab.onclick = () => open(tab.dataset.chat);
$("back").onclick = () => open(place.chat);
$("language").onclick = () => act("PUT", "language", { text: setup.language === "en" ? "zh" : "en" }).then(refresh);
addEventListener("popstate", arrive);

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

poll();
