// Drawing and playback. Users' text is only ever assigned to `textContent`.

export const getElement = (identifier) => document.getElementById(identifier);
const setText = (identifier, text) => (getElement(identifier).textContent = text);
const toPercent = (media, seconds) => `${(100 * (seconds - media.onset)) / (media.offset - media.onset)}%`;
const SYMBOLS = { accepted: "✓", rejected: "✕", unsure: "?" };
const QUEUE_LENGTH = 14;

function createElement(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function formatTime(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

function listTicks(start, stop, count) {
  const power = 10 ** Math.floor(Math.log10((stop - start) / count));
  const step = power * [1, 2, 5, 10].find((factor) => (stop - start) / (power * factor) <= count);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(stop / step) - first + 1 }, (_, index) => (first + index) * step);
}

export function drawCandidate(item, media) {
  getElement("candidate").hidden = !item;
  getElement("finished").hidden = Boolean(item);
  if (!item) return;
  const { onset, offset } = item.bounds;
  setText("label", item.label);
  setText("filename", item.filename);
  setText("time", formatTime(onset, 2));
  setText("length", `${(offset - onset).toFixed(2)} s`);
  setText("score", item.score.toFixed(2));
  const describe = ({ label, decision }) => (label === item.label ? decision : `${label}: ${decision}`);
  getElement("decisions").replaceChildren(...item.verdicts.map((row) => createElement("span", describe(row), row.decision)));
  getElement("candidate").dataset.identifier = media ? item.identifier : "";
  for (const identifier of ["image", "selection"]) getElement(identifier).hidden = !media;
  if (!media) return;
  if (getElement("image").src !== media.imageUrl) getElement("image").src = media.imageUrl;
  Object.assign(getElement("selection").style, { left: toPercent(media, onset), right: `calc(100% - ${toPercent(media, offset)})` });
  getElement("slowdown").hidden = media.slowdown === 1;
  setText("slowdown", `Plays ${media.slowdown} times slower`);
  const createTick = (text, style) => {
    const tick = createElement("span", text);
    Object.assign(tick.style, style);
    return tick;
  };
  const digits = media.offset - media.onset < 1 ? 2 : 1;
  getElement("times").replaceChildren(
    ...listTicks(media.onset, media.offset, 9).map((time) => createTick(formatTime(time, digits), { left: toPercent(media, time) })),
  );
  getElement("frequencies").replaceChildren(
    ...listTicks(0, media.high, 8).map((hertz) => createTick(`${hertz / 1000} kHz`, { bottom: `${(100 * hertz) / media.high}%` })),
  );
}

export function drawQueue(items, position, select) {
  const start = Math.max(0, position - 4);
  const rows = items.slice(start, start + QUEUE_LENGTH).map((item, index) => {
    const decision = item.verdicts.find(({ label }) => label === item.label)?.decision;
    const button = createElement("button", "", decision);
    const cells = [SYMBOLS[decision] ?? "", item.filename.split("/").at(-1), formatTime(item.onset), item.score.toFixed(2)];
    button.append(...cells.map((text) => createElement("span", text)));
    button.ariaCurrent = String(start + index === position);
    button.onclick = () => select(start + index);
    const row = document.createElement("li");
    row.append(button);
    return row;
  });
  getElement("queue").replaceChildren(...rows);
}

export function drawStatus({ progress, labels, ...stages }) {
  const { accepted, rejected, unsure, candidates, verdicts, round } = progress;
  setText("progress", `Round ${round} · ${accepted + rejected + unsure} of ${candidates} reviewed · ${verdicts} verdicts saved`);
  const precision = `Precision ${Math.round((100 * accepted) / (accepted + rejected))}% (${accepted} of ${accepted + rejected})`;
  setText("precision", accepted + rejected ? precision : "");
  for (const decision in SYMBOLS) getElement(`bar-${decision}`).style.width = `${(100 * progress[decision]) / (candidates || 1)}%`;
  if (!getElement("dialog").open) getElement("labels").replaceChildren(...labels.map((label) => new Option(label, label)));
  const activities = { ranking: "Ranking the archive, after indexing any new recordings…", training: "Training a detector. You can go on reviewing…" };
  for (const [name, { state, message }] of Object.entries(stages)) {
    const text = state === "running" ? activities[name] : message;
    if (getElement(name).textContent !== text) setText(name, text);
    getElement(name).className = `stage ${state}`;
  }
  getElement("retrain").disabled = stages.ranking.state === "running";
}

let audioContext;
let source;

export const isPlaying = () => Boolean(source);

export function stopPlayback() {
  source?.stop();
  source = undefined;
  getElement("cursor").hidden = true;
}

/** Play from `onset` to `offset`, in seconds of the recording. */
export function startPlayback(media, onset = media.onset, offset = media.offset) {
  stopPlayback();
  audioContext ??= new AudioContext();
  const current = (source = new AudioBufferSourceNode(audioContext, { buffer: media.buffer }));
  const startTime = audioContext.currentTime;
  current.connect(audioContext.destination);
  current.onended = () => source === current && stopPlayback();
  current.start(0, Math.max(0, onset - media.onset) * media.slowdown, (offset - onset) * media.slowdown);
  getElement("cursor").hidden = false;
  const moveCursor = () => {
    if (source !== current) return;
    getElement("cursor").style.left = toPercent(media, onset + (audioContext.currentTime - startTime) / media.slowdown);
    requestAnimationFrame(moveCursor);
  };
  moveCursor();
}
