// Keeps a page up to date, and sends its forms to REST. All markup comes from the server; text is only ever set as text.
//
// A form with `data-call="METHOD /route"` sends its fields as JSON, each read as its `data-shape` says. Afterwards it
// goes to `data-then`, shows `data-reveals` to copy, or reads the page again and says `data-says`.

const main = document.querySelector("main");
const find = (selector, within = document) => within.querySelector(selector);
const split = (text, by) =>
  text
    .split(by)
    .map((part) => part.trim())
    .filter(Boolean);
const inAddress = (path) => String(path).split("/").map(encodeURIComponent).join("/");

function number(text, name) {
  if (!/^-?(0|[1-9]\d*)(\.\d+)?$/.test(text)) throw new Error(`${name}: expected a number, such as 1000 or 1.5`);
  return (JSON.rawJSON ?? Number)(text);
}

function unquoted(text) {
  return /^"([^"\\]|\\["\\/bfnrt]|\\u[\da-f]{4})*"$/i.test(text) ? JSON.parse(text.replaceAll("\t", "\\t")) : text;
}

function pairs(text, read) {
  const pair = (line) => {
    const [, name, value] = line.match(/^(.+?)\s*=\s*(.*)$/) ?? [];
    if (!name) throw new Error(`write “${line}” as NAME=VALUE`);
    return [name, read(value)];
  };
  return Object.fromEntries(split(text, "\n").map(pair));
}

const shapes = {
  text: (text) => text.trim(),
  secret: (text) => text,
  exact: (text) => text,
  number: (text, name) => number(text.trim(), name),
  flag: (text) => text === "true",
  list: (text) => split(text, ","),
  lines: (text) => split(text, "\n").map(unquoted),
  pairs: (text) => pairs(text, unquoted),
  weights: (text, name) => pairs(text, (value) => number(value.replace("%", ""), name)),
};

// What a field holds, and what it held when the page was made.
function typed(field) {
  if (field.type === "checkbox") return [String(field.checked), String(field.defaultChecked)];
  if (field.type === "select-one") return [field.value, (find("[selected]", field) ?? field.options[0]).value];
  return [field.value, field.type === "hidden" ? null : field.defaultValue];
}

function request(form) {
  let [method, route] = form.dataset.call.split(" ");
  const [body, isPatch] = [{}, "patch" in form.dataset];
  for (const field of form.querySelectorAll("[data-shape]")) {
    const [[now, before], { shape }] = [typed(field), field.dataset];
    if (shape === "toml") return { method, route, body: now, headers: { "content-type": "application/toml" } };
    if (field.name.startsWith(":")) {
      if (/^\.{0,2}$/.test(now.trim())) throw new Error("that cannot be a name");
      route = route.replace(`{${field.name.slice(1)}}`, () => encodeURIComponent(now.trim()));
    } else if (!isPatch || now !== before) {
      const names = field.name.split("/");
      const [last, isEmpty] = [names.pop(), now.trim() === "" && shape !== "list"];
      const holder = names.reduce((outer, name) => Object.assign(outer, { [name]: { ...outer[name] } })[name], body);
      const gone = isPatch && shape === "weights" ? pairs(before, () => null) : undefined;
      if (isEmpty) holder[last] = isPatch ? null : undefined;
      else holder[last] = gone ? { ...gone, ...shapes.weights(now, last) } : shapes[shape](now, last);
    }
  }
  return { method, route, body: JSON.stringify(body) };
}

async function ask(route, options) {
  const answer = await fetch(route, options).catch(() => {
    throw new Error("the grid is not answering. Look whether this took effect before you try again");
  });
  if (answer.status === 401) location.reload();
  if (answer.ok) return answer;
  throw new Error((await answer.json().catch(() => ({}))).detail ?? `the grid answered ${answer.status}`);
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
let fading;

function say(text, tone = "") {
  clearTimeout(fading);
  Object.assign(find("#notice"), { textContent: sentence(text), className: tone });
  if (tone !== "busy") fading = setTimeout(() => say("", "busy"), tone ? 12000 : 5000);
}

async function send(form, button) {
  const [{ confirm: question, then, reveals, says }, output] = [form.dataset, find("output", form)];
  if (form.ariaBusy === "true" || (question && !confirm(question))) return;
  const isDry = "dryRun" in (button?.dataset ?? {});
  form.ariaBusy = "true";
  output?.replaceChildren();
  try {
    const { route, ...options } = request(form);
    const answer = await ask(isDry ? `${route}${route.includes("?") ? "&" : "?"}dry_run=true` : route, options);
    const facts = answer.status === 204 ? {} : await answer.json();
    const fill = (text, spell) => text.replace(/\{(\w+)\}/g, (_, name) => spell(facts[name]));
    const changes = facts.changes && (facts.changes.join("\n") || "Nothing differs");
    if (then) return location.assign(fill(then, inAddress));
    if (isDry)
      return output.append(element("p", "alert good", `That is valid. It would make these changes:\n${changes}`));
    if (reveals) {
      const [box, copy] = [element("div", "copyable", ""), element("button", "quiet", "Copy")];
      Object.assign(copy, { type: "button" }).dataset.copy = "";
      box.append(Object.assign(element("pre", "", fill(reveals, String)), { tabIndex: 0 }), copy);
      output.append(box);
      return copy.focus();
    }
    form.closest("dialog")?.close();
    await refresh();
    form.reset();
    if (document.activeElement === document.body) (find(".scroll") ?? find("main a"))?.focus({ preventScroll: true });
    say(says ?? changes ?? "Done");
  } catch (error) {
    if (output) output.append(element("p", "alert bad", sentence(error.message)));
    else say(error.message, "bad");
    output?.scrollIntoView({ block: "nearest" });
  } finally {
    form.ariaBusy = null;
  }
}

function localise(within) {
  for (const time of within.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString("sv");
  }
}

// Changes only what differs, so that focus, selections, and what has been typed or unfolded all stay.
function morph(old, fresh) {
  if (old.isEqualNode(fresh) || (old.nodeName === "OUTPUT" && fresh.nodeName === "OUTPUT")) return;
  const isEdited = (field) => field.type !== "hidden" && new Set(typed(field)).size > 1;
  if (old.dataset?.call && !old.ariaBusy && old.dataset.call === fresh.dataset?.call) {
    if ([...old.querySelectorAll("[data-shape]")].some(isEdited)) return;
  }
  const isOther = old.nodeName !== fresh.nodeName || old.dataset?.call !== fresh.dataset?.call;
  if (isOther || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  for (const [at, child] of news.entries()) {
    if (olds[at]) morph(olds[at], child);
    else old.append(child);
  }
  for (const child of olds.slice(news.length)) child.remove();
}

let readings = 0;

async function refresh() {
  const reading = ++readings;
  const options = { headers: { accept: "text/html" }, signal: AbortSignal.timeout(10000) };
  const answer = await fetch(location.href, options).catch(() => null);
  const text = answer?.status < 500 && answer.status !== 429 ? await answer.text().catch(() => null) : null;
  find("#offline").hidden = text !== null;
  if (text === null || reading !== readings || find("dialog[open]")) return;
  if (answer.redirected) return location.assign(answer.url);
  const page = new DOMParser().parseFromString(text, "text/html");
  localise(page);
  document.title = page.title;
  morph(main, find("main", page));
}

async function live() {
  while (true) {
    await new Promise((wake) => setTimeout(wake, 1000 * (main.dataset.live ?? 2)));
    const isDue = main.dataset.live || !find("#offline").hidden;
    if (isDue && !document.hidden && !find("dialog[open]")) await refresh();
  }
}

// Unlike `fetch`, this tells how far it has come.
function put(file, path, overwrite) {
  return new Promise((resolve, reject) => {
    const upload = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    upload.upload.onprogress = ({ loaded, total }) =>
      say(`Uploading ${file.name}: ${Math.floor((100 * loaded) / total)}%`, "busy");
    upload.onloadend = () => {
      const detail = upload.response?.detail ?? `${file.name} could not be sent. A folder needs wasmill fs put`;
      if (upload.status === 201) resolve();
      else reject(Object.assign(new Error(detail), { reason: upload.response?.reason }));
    };
    upload.open("PUT", `/api/v1/files${inAddress(path)}?overwrite=${overwrite}`);
    upload.send(file);
  });
}

async function upload(files, folder) {
  const stay = (event) => event.preventDefault();
  let [count, current] = [0, ""];
  addEventListener("beforeunload", stay);
  try {
    for (const file of files) {
      current = file.name;
      const path = `${folder.replace(/\/$/, "")}/${file.name}`;
      const isPut = await put(file, path, false).catch((error) => {
        if (error.reason !== "exists") throw error;
        return confirm(`Replace ${path}, for good?`) && put(file, path, true);
      });
      count += isPut === false ? 0 : 1;
    }
    say(`Uploaded ${count} ${count === 1 ? "file" : "files"}`);
  } catch (error) {
    const message = `${count} of ${files.length} uploaded. It stopped at ${current}: ${error.message}`;
    throw new Error(message, { cause: error });
  } finally {
    removeEventListener("beforeunload", stay);
    await refresh();
  }
}

// Under its own digest, so that an earlier job's module is never replaced by another.
async function keep(file, folder, field) {
  const digest = new DataView(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  const path = `${folder}/${digest.getBigUint64(0).toString(16)}/${file.name}`;
  await put(file, path, true);
  choose(field, path);
  say(`Uploaded ${file.name}`);
}

let choosing;

function choose(field, path) {
  field.value = field.type === "textarea" ? [...split(field.value, "\n"), path].join("\n") : path;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

async function browse(button) {
  const [picker, choices] = [find("#picker"), find("#choices")];
  const page = new DOMParser().parseFromString(await (await ask(button.dataset.browse)).text(), "text/html");
  choices.replaceChildren(...page.body.childNodes);
  if (!picker.open) {
    choosing = find("[data-shape]", button.parentNode);
    picker.showModal();
  }
  find("button", choices).focus();
}

let previewing;

async function preview(holder) {
  try {
    const answer = await ask(holder.dataset.preview, { method: "POST", body: request(find("form", holder)).body });
    find("#preview").replaceChildren(
      ...new DOMParser().parseFromString(await answer.text(), "text/html").body.children,
    );
  } catch (error) {
    find("#preview").replaceChildren(element("p", "alert warn", sentence(error.message)));
  }
}

function on(kind, selector, act) {
  const heard = async (event) => {
    const target = event.target.closest?.(selector);
    if (target) await Promise.resolve(act(target, event)).catch((error) => say(error.message, "bad"));
  };
  document.addEventListener(kind, heard, true);
}

on("submit", "form[data-call]", (form, event) => {
  event.preventDefault();
  return send(form, event.submitter);
});
on("click", "[data-open]", (button) => button.nextElementSibling.showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("close", "dialog:has(form)", (dialog) => {
  const hadSecret = find("output pre", dialog);
  find("output", dialog).replaceChildren();
  find("form", dialog).reset();
  return hadSecret && refresh();
});
on("click", "[data-copy]", async (button) => {
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.textContent = "Copied";
});
on("click", "[data-browse]", browse);
on("click", "[data-pick]", (button) => {
  choose(choosing, button.dataset.pick);
  find("#picker").close();
});
on("change", "input[type=file]", (input) => {
  const [files, { upload: folder, keep: shelf }] = [[...input.files], input.dataset];
  input.value = "";
  return folder ? upload(files, folder) : keep(files[0], shelf, find("[data-shape]", input.closest(".picked")));
});
on("dragover", "[data-drop]", (_, event) => event.preventDefault());
on("drop", "[data-drop]", (_, event) => {
  event.preventDefault();
  return upload([...event.dataTransfer.files], find("[data-upload]").dataset.upload);
});
on("input", "[data-preview]", (holder) => {
  clearTimeout(previewing);
  previewing = setTimeout(() => preview(holder), 200);
});
on("invalid", "details", (details) => details.setAttribute("open", ""));

localise(document);
live();
