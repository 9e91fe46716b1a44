// Keeps pages current. Every form works without it.
const MAX_LOG_CHARS = 500000;

// `step` returns the pause before its next turn in milliseconds, or nothing to stop.
async function repeat(step, pause) {
  while (pause !== undefined) {
    await new Promise((wake) => setTimeout(wake, pause));
    // A server that is restarting, or a tab that nobody looks at, is asked again later.
    pause = document.hidden ? 500 : await step().catch(() => 5000);
  }
}

function followRun({ url, stamp, live, hold }) {
  // After a refused form the address is the form's, and a reload would send it again.
  history.replaceState(null, "", url + location.hash);
  const log = document.getElementById("log-text");
  let offset = 0;
  repeat(async () => {
    const reply = await fetch(`${url}/live?offset=${offset}`);
    if (reply.status >= 400 && reply.status < 500) return;
    const now = await reply.json();
    offset = now.offset;
    if (log && now.log) append(log, now.log);
    if (now.stamp !== stamp) {
      // A gate is never swapped under a person who may be about to approve it.
      if (hold === undefined) return location.reload();
      document.getElementById("moved").hidden = false;
    }
    if (now.log) return 200;
    if (live !== undefined) return hold === undefined ? 1000 : 3000;
  }, 0);
}

function append(log, text) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.append(text);
  while (log.textContent.length > MAX_LOG_CHARS && log.childNodes.length > 1) log.firstChild.remove();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function refresh(list) {
  repeat(async () => {
    const reply = await fetch(list.dataset.refresh + location.search);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.querySelector("[data-refresh]");
    const inUse = list.contains(document.activeElement);
    if (fresh && !inUse && !fresh.isEqualNode(list)) list.replaceChildren(...fresh.childNodes);
    if (reply.status !== 401) return 5000;
  }, 5000);
}

const run = document.getElementById("run");
if (run) followRun(run.dataset);
document.querySelectorAll("[data-refresh]").forEach(refresh);

for (const link of document.querySelectorAll('.pills a[href^="#"]')) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}

// A second click would send the decision again, and be told that the page is stale.
for (const form of document.forms) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
    setTimeout(() => (form.ariaBusy = null), 3000);
  });
}
