// Reloads an approved call's page once the agent has used the approval, or it has ended otherwise.

const POLL_MS = 1000;

for (let pause = POLL_MS / 4; ; pause = Math.min(2 * pause, 4 * POLL_MS)) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  const response = await fetch(location, { redirect: "manual" }).catch(() => undefined);
  if (!response?.ok) continue;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("unused")) break;
}
location.replace(location.pathname + location.search);
