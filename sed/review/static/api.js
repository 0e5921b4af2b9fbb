// Requests to the server. The token is in the address's fragment, which a browser never sends by itself.

export async function request(path, method = "GET", body = undefined) {
  const headers = { "X-Review-Token": location.hash.slice(1), "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer, so nothing new is saved. Run `sedlab review` again.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const requestJson = async (...parameters) => (await request(...parameters)).json();

const MAX_CACHED_MEDIA = 12;
const mediaCache = new Map();

async function fetchMedia(identifier) {
  const view = await requestJson(`candidates/${identifier}/view`);
  const [image, audio] = await Promise.all(["spectrogram", "audio"].map((name) => request(`candidates/${identifier}/${name}`)));
  const buffer = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(await audio.arrayBuffer());
  return { ...view, buffer, imageUrl: URL.createObjectURL(await image.blob()) };
}

/** Return a promise of a candidate's time range, spectrogram and audio. Recently used ones are cached. */
export function loadMedia(identifier) {
  const media = mediaCache.get(identifier) ?? fetchMedia(identifier);
  mediaCache.delete(identifier);
  mediaCache.set(identifier, media);
  media.catch(() => mediaCache.delete(identifier));
  if (mediaCache.size > MAX_CACHED_MEDIA) {
    const [oldestIdentifier, oldest] = mediaCache.entries().next().value;
    mediaCache.delete(oldestIdentifier);
    oldest.then(({ imageUrl }) => URL.revokeObjectURL(imageUrl), () => {});
  }
  return media;
}
