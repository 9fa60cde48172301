// Keeps the inbox up to date. No card is ever moved, resized or replaced: new ones go at the end and
// ended ones stay where they are, so a click lands on what was read and typing is never lost.

const POLL_MS = 2000;
// A card may appear under a pointer that is already on its way down.
const SETTLING_MS = 1000;

const cards = document.getElementById("cards");
const connection = document.getElementById("connection");
let hasNewDamage = false;

/** @param {Element} card @param {boolean} enabled */
function enableButtons(card, enabled) {
  for (const button of card.querySelectorAll("button")) button.disabled = !enabled;
}

/** @param {HTMLElement} card */
function add(card) {
  cards.querySelector(".empty")?.remove();
  enableButtons(card, false);
  cards.append(card);
  setTimeout(() => enableButtons(card, !card.classList.contains("ended")), SETTLING_MS);
}

/** @param {Document} page The inbox as the server has it now. */
function update(page) {
  const latest = page.getElementById("cards");
  for (const card of latest.querySelectorAll(":scope > article")) {
    const counts = document.getElementById(card.id)?.querySelectorAll("[data-live]");
    if (!counts) add(card);
    card.querySelectorAll("[data-live]").forEach((count, index) => {
      counts?.[index]?.replaceChildren(count.textContent);
    });
  }
  const waiting = new Set(latest.dataset.waiting.split(" "));
  for (const card of cards.querySelectorAll(":scope > article")) {
    const ended = !waiting.has(card.dataset.id);
    if (ended === card.classList.contains("ended")) continue;
    card.classList.toggle("ended", ended);
    card.querySelector(".standing .badge").textContent = ended ? "Ended" : "Waiting";
    enableButtons(card, !ended);
  }
  for (const id of ["summary", "pager"]) {
    document.getElementById(id).replaceChildren(...page.getElementById(id).childNodes);
  }
  document.title = `${latest.dataset.waiting ? `(${waiting.size}) ` : ""}${page.title}`;
  // The notice itself would move the cards, so it waits for a reload.
  hasNewDamage = Boolean(page.getElementById("damage")) && !document.getElementById("damage");
  cards.dataset.version = latest.dataset.version;
}

/** @returns {Promise<string>} The state of the connection, in a word or two. */
async function poll() {
  const url = new URL(location);
  url.searchParams.set("seen", cards.dataset.version);
  const response = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(30_000) });
  if (response.type === "opaqueredirect") return "Signed out";
  if (!response.ok) throw new Error(`status ${response.status}`);
  if (response.status === 200) {
    update(new DOMParser().parseFromString(await response.text(), "text/html"));
  }
  return hasNewDamage ? "Ledger damaged: reload" : "Live";
}

for (;;) {
  const state = await poll().catch(() => "Reconnecting");
  if (connection.textContent !== state) {
    connection.textContent = state;
    connection.className = `badge ${state === "Live" ? "live" : "deny"}`;
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
