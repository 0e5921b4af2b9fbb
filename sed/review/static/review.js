// The page's state and its commands.

import { loadMedia, requestJson } from "./api.js";
import { drawCandidate, drawQueue, drawStatus, getElement, isPlaying, startPlayback, stopPlayback } from "./display.js";

const PREFETCH_COUNT = 3;
const REFILL_MARGIN = 10;
const POLL_MILLISECONDS = 1000;
const MIN_SECONDS = 0.005;
const LEAD_SECONDS = 0.3; // of context before a candidate that plays by itself

let items = []; // the candidates that were shown, then those to come
let position = 0;
let media; // of the current candidate, once loaded
let round;
let isQueueComplete = false;
let lastCommand = Promise.resolve();
const undoStack = [];

const showError = (error) => (getElement("error").textContent = error?.message ?? "");

/** Run commands one after another, so that keys that are pressed quickly apply to consecutive candidates. */
function enqueue(command) {
  lastCommand = lastCommand.then(() => (showError(), command())).catch(showError);
}

function draw() {
  drawCandidate(items[position], media);
  drawQueue(items, position, (index) => enqueue(() => select(index)));
}

/** Replace the candidates after the first `keptCount` by the server's next ones. */
async function loadQueue(keptCount) {
  const query = new URLSearchParams({ order: getElement("order").value, spread: getElement("spread").checked });
  const kept = items.slice(0, keptCount);
  const shown = new Set(kept.map(({ identifier }) => identifier));
  query.set("count", kept.filter(({ verdicts }) => !verdicts.length).length + 3 * REFILL_MARGIN);
  const pending = await requestJson(`candidates?${query}`);
  isQueueComplete = pending.length < Number(query.get("count"));
  const added = pending.filter(({ identifier }) => !shown.has(identifier));
  items = [...kept, ...added.map((item) => ({ ...item, verdicts: [], bounds: { onset: item.onset, offset: item.offset } }))];
}

async function select(index) {
  stopPlayback();
  position = Math.max(0, Math.min(index, items.length));
  if (!isQueueComplete && position + REFILL_MARGIN > items.length) await loadQueue(items.length);
  const item = items[position];
  media = item && (await loadMedia(item.identifier).catch((error) => void showError(error)));
  draw();
  if (media && getElement("autoplay").checked && navigator.userActivation.hasBeenActive) {
    startPlayback(media, Math.max(media.onset, item.bounds.onset - LEAD_SECONDS / media.slowdown));
  }
  for (const next of items.slice(position + 1, position + 1 + PREFETCH_COUNT)) loadMedia(next.identifier);
}

/** Keep the reviewed candidates, and continue with the first pending one. */
async function restartQueue() {
  items = items.filter(({ verdicts }) => verdicts.length);
  const reviewedCount = items.length;
  await loadQueue(reviewedCount);
  await select(reviewedCount);
}

/** A new round replaces only the candidates to come, so that no key applies to a candidate that was not yet seen. */
async function updateStatus() {
  const status = await requestJson("status");
  drawStatus(status);
  if (round && round < status.progress.round) {
    enqueue(async () => {
      const wasFinished = !items[position];
      await loadQueue(position + 1);
      await (wasFinished ? select(position) : draw());
    });
  }
  round = Math.max(round ?? 0, status.progress.round);
}

function setVerdicts(item, verdicts) {
  item.verdicts = verdicts;
  const { onset, offset } = verdicts.findLast(({ decision }) => decision === "accepted") ?? verdicts[0] ?? item;
  item.bounds = { onset, offset };
}

async function saveVerdicts(item, verdicts) {
  const path = `candidates/${item.identifier}/verdicts`;
  try {
    setVerdicts(item, await requestJson(path, "PUT", { verdicts, previous: item.verdicts }));
  } catch (error) {
    if (error.status === 409) setVerdicts(item, await requestJson(path));
    draw();
    throw error;
  } finally {
    updateStatus().catch(showError);
  }
}

/** Save decisions by class, with the current bounds. The candidate's verdicts on other classes stay. */
async function decide(decisions, { advance = true } = {}) {
  const item = items[position];
  if (!item) return;
  const previous = item.verdicts;
  const rows = [...decisions].map(([label, decision]) => ({ label, decision, ...item.bounds }));
  await saveVerdicts(item, [...previous.filter(({ label }) => !decisions.has(label)), ...rows]);
  undoStack.push({ item, previous });
  await (advance ? select(position + 1) : draw());
}

const decideOwnClass = (decision) => decide(new Map([[items[position]?.label, decision]]));

async function undo() {
  if (!undoStack.length) return;
  const { item, previous } = undoStack.at(-1);
  await saveVerdicts(item, previous).catch((error) => {
    if (error.status === 409) undoStack.pop();
    throw error;
  });
  undoStack.pop();
  if (!items.includes(item)) items.splice(position, 0, item);
  await select(items.indexOf(item));
}

function askClass(isReplacement) {
  if (!items[position]) return;
  getElement("prompt").textContent = isReplacement ? "It is this class instead:" : "This class is also present:";
  getElement("class-form").onsubmit = () => {
    const label = getElement("class-name").value.trim();
    enqueue(() => {
      const decisions = new Map(isReplacement ? [[items[position].label, "rejected"]] : []).set(label, "accepted");
      return decide(decisions, { advance: isReplacement });
    });
  };
  getElement("dialog").showModal();
  getElement("class-name").select();
}

function setBounds(onset, offset) {
  const bounds = { onset: Math.max(media.onset, onset), offset: Math.min(Math.max(media.offset, items[position].offset), offset) };
  if (bounds.offset - bounds.onset >= MIN_SECONDS) items[position].bounds = bounds;
  drawCandidate(items[position], media);
}

function moveBounds(onsetSteps, offsetSteps, isFine) {
  if (!media) return;
  const step = (isFine ? 0.02 : 0.1) / Math.sqrt(media.slowdown);
  const { onset, offset } = items[position].bounds;
  setBounds(onset + onsetSteps * step, offset + offsetSteps * step);
}

const COMMANDS = {
  a: () => decideOwnClass("accepted"),
  r: () => decideOwnClass("rejected"),
  u: () => decideOwnClass("unsure"),
  c: () => askClass(true),
  n: () => askClass(false),
  z: undo,
  t: async () => drawStatus(await requestJson("rounds", "POST")),
  " ": () => (isPlaying() ? stopPlayback() : media && startPlayback(media)),
  p: () => media && startPlayback(media, items[position].bounds.onset, items[position].bounds.offset),
  arrowleft: () => select(position - 1),
  arrowright: () => select(position + 1),
  d: (isFine) => moveBounds(-1, 0, isFine),
  f: (isFine) => moveBounds(1, 0, isFine),
  j: (isFine) => moveBounds(0, -1, isFine),
  k: (isFine) => moveBounds(0, 1, isFine),
};
const BUTTON_KEYS = { accept: "a", reject: "r", unsure: "u", change: "c", add: "n", undo: "z", retrain: "t", play: " " };

for (const [identifier, key] of Object.entries(BUTTON_KEYS)) getElement(identifier).onclick = () => enqueue(COMMANDS[key]);
for (const identifier of ["order", "spread", "autoplay"]) {
  getElement(identifier).onchange = ({ target }) => {
    target.blur();
    enqueue(identifier === "autoplay" ? stopPlayback : restartQueue);
  };
}

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const isForControl = getElement("dialog").open || (key === " " && event.target.matches("select, input[type=checkbox]"));
  if (!Object.hasOwn(COMMANDS, key) || isForControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A held key must not judge candidates that were never seen.
  if (!event.repeat || !Object.values(BUTTON_KEYS).includes(key)) enqueue(() => COMMANDS[key](event.shiftKey));
};

getElement("spectrogram").onpointerdown = (press) => {
  if (!media || press.button) return;
  const area = press.currentTarget;
  const { left, width } = area.getBoundingClientRect();
  const getTime = ({ clientX }) => media.onset + ((clientX - left) / width) * (media.offset - media.onset);
  let isDragging = false;
  area.setPointerCapture(press.pointerId);
  area.onpointermove = (move) => {
    isDragging ||= Math.abs(move.clientX - press.clientX) > 4;
    if (isDragging && media) setBounds(...[getTime(press), getTime(move)].sort((first, second) => first - second));
  };
  area.onlostpointercapture = () => {
    area.onpointermove = null;
    if (!isDragging && media) startPlayback(media, getTime(press));
  };
};

window.onhashchange = () => location.reload();
enqueue(updateStatus);
enqueue(restartQueue);
setInterval(() => updateStatus().catch(showError), POLL_MILLISECONDS);
