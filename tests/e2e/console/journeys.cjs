// What people do in the console. The first argument names one, and the second is what its grid was given.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { browse } = require("./browser.cjs");

const given = JSON.parse(process.argv[3]);
const PASSWORD = "correct horse";
const REFUSED = /status of 4\d\d/;

const shell = (command) =>
  execFileSync("bash", ["-c", command], { encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] });
const json = (words) => JSON.parse(shell(`wasmill ${words} --json`));

const newest = () => json(`job show ${json("job ls")[0].id}`);

async function signedIn(visit, user, options) {
  const it = await visit(options);
  await it.go(json(`admin user link ${user}`).url);
  await it.press("Continue");
  await it.sees("Your account", "h1");
  return it;
}

function upload(it, name, content) {
  return it.page.locator("[data-upload]").setInputFiles({ name, mimeType: "text/html", buffer: Buffer.from(content) });
}

async function download(it, label) {
  const [file] = await Promise.all([it.page.waitForEvent("download"), it.press(label)]);
  return [file.suggestedFilename(), readFileSync(await file.path(), "utf8")];
}

const journeys = {
  async firstJob(visit) {
    const it = await visit();
    await it.go(given.link);
    await it.press("Continue");
    await it.fill({ password: PASSWORD });
    await it.press("Set the password");
    await it.sees("Your password is set");
    const [cookie] = await it.page.context().cookies();
    assert.deepEqual([cookie.httpOnly, cookie.sameSite], [true, "Lax"]);
    await it.press("Sign out");
    await it.expecting(REFUSED, async () => {
      await it.go(given.link);
      await it.press("Continue");
      await it.sees("has been used");
      await it.go("/jobs?state=failed");
      await it.signIn("admin", "a wrong guess");
      await it.sees("The name or the password is wrong");
    });
    await it.audit();
    await it.signIn("Admin", PASSWORD);
    await it.sees("No job here matches");

    await it.press("Files");
    await it.send("New folder", { ":name": "my books" }, "Make it");
    await it.press("my books");
    await it.sees("This folder is empty");
    await upload(it, "a #1?.txt", "to be or not to be\n");
    await it.sees("a #1?.txt", "td");
    await it.press("Submit");
    await it.page.locator("[data-keep]").setInputFiles(given.wordcount);
    await it.sees("Uploaded wordcount.wasm");
    await it.press("Add an input");
    await it.sees("my books", "dialog");
    await it.audit();
    await it.press("Choose /home/admin/my books");
    await it.fill({ output: "counts", param: 'quote=it\'s $HOME\ngap=" \\n"', memory: "lots" });
    await it.expecting(REFUSED, () => it.sees("memory: expected a size", "#preview"));
    await it.fill({ memory: "64MiB", priority: "-2", overwrite: true });
    await it.sees("--overwrite", "#preview");
    const commands = await it.page.locator("#preview pre").allTextContents();
    await it.press("Submit");
    await it.sees("succeeded", "h1");
    const { request } = newest();
    assert.deepEqual(request.param, { quote: "it's $HOME", gap: " \n" });
    for (const command of commands) {
      shell(command);
      assert.deepEqual({ ...newest().request, time: request.time }, request);
    }
    assert.equal(json("job ls").length, 3);
    await it.press("Output");
    await it.sees("be\t2", "pre");
    await it.press("part-00000");
    assert.deepEqual(await download(it, "Download"), ["part-00000", "be\t2\nnot\t1\nor\t1\nto\t2\n"]);
    await it.press("Remove");
    await it.sees("counts", "h1");
    await it.press("Trash");
    await it.press("Restore");
    await it.sees("Restored /home/admin/counts");
    await it.go(`/jobs/${json("job ls")[0].id}`);
    await it.press("Rerun");
    await it.sees("Submit a job", "h1");
    await it.press("Submit");
    await it.sees("succeeded", "h1");
    assert.deepEqual({ ...newest().request, time: request.time }, request);
  },

  async troubledJobs(visit) {
    const it = await signedIn(visit, "ada");
    await it.go("/");
    await it.press(`Job ${given.failed} ${json(`job show ${given.failed}`).error}`);
    for (const text of ["line 2", "the sky fell on 7", "probe::explode", "line 99"]) await it.sees(text, "#failure");
    assert.equal(await it.page.locator("main section").first().getAttribute("id"), "failure");
    await it.page.locator(".timeline rect.bad").waitFor();
    await it.press("Logs");
    await it.sees("line 42");

    await it.go(`/jobs/${given.waiting}`);
    await it.sees("runs at most 1 of its jobs at once");
    await it.page.getByRole("button", { name: "Priority" }).focus();
    await it.page.keyboard.press("Enter");
    await it.page.keyboard.press("Control+A");
    await it.page.keyboard.type("7\n");
    await it.sees("at priority 7");
    const other = await signedIn(visit, "ada");
    await other.go(`/jobs/${given.spinning}`);
    await other.page.locator(".timeline rect.running").waitFor();
    await other.press("Kill");
    await other.sees("killed", "h1");
    await it.sees("succeeded", "h1");
    assert.equal(await it.page.evaluate(() => performance.getEntriesByType("navigation").length), 1);

    await it.go("/jobs");
    await it.expecting(/ERR_INTERNET_DISCONNECTED/, async () => {
      await it.page.context().setOffline(true);
      await it.sees("The grid is not answering");
      await it.page.context().setOffline(false);
      await it.page.locator("#offline").waitFor({ state: "hidden" });
    });
    shell("wasmill admin user disable ada");
    await it.sees("Sign in", "h1");
  },

  async runningTheGrid(visit) {
    const it = await signedIn(visit, "admin");
    await it.press("People");
    await it.send("Add a user", { name: "bob", groups: "sales" }, "Add");
    await it.sees("bob", "h1");
    await it.send("Quota", { "quota/bytes": "2 GiB" }, "Save");
    await it.sees("0 B of 2.0 GiB");
    await it.send("Sign-in link", {}, "Make the link");
    const link = await it.page.locator("dialog[open] pre").textContent();

    await it.go("/queues");
    await it.send("Add a queue", { name: "ads", capacity: "30", submit: "sales" }, "Add it");
    await it.press("ads");
    await it.fill({
      "ads/capacity": "60",
      "default/capacity": "70",
      "ads/weights": "bob = 2",
      "ads/max-memory": "1GiB",
    });
    await it.expecting(REFUSED, async () => {
      await it.press("Save");
      await it.sees("add up to 130%");
    });
    await it.fill({ "default/capacity": "40" });
    await it.press("Check only");
    await it.sees("capacity = 60 (was 30)", "output");
    assert.equal(json("admin queue show ads").settings.capacity, 30);
    await it.press("Save");
    await it.sees("60%", "td");
    await it.sees("weights", "#notice");
    await it.fill({ "ads/weights": "", "ads/submit": "sales, admin" });
    await it.press("Save");
    await it.sees("weights is unset", "#notice");
    const settings = { name: "ads", capacity: 60, submit: ["sales", "admin"], "max-memory": "1GiB" };
    assert.deepEqual(json("admin queue show ads").settings, settings);
    await it.go("/queues");
    await it.press("Edit as TOML");
    await it.fill({
      policy: `${await it.page.locator("textarea").inputValue()}\n[[mapping]]\nwho = "sales"\nqueue = "ads"\n`,
    });
    await it.press("Apply");
    await it.sees("mappings: sales to ads");

    await it.press("Nodes");
    await it.send("Add a node", {}, "Make the command");
    await it.sees("--join wm", "dialog");
    await it.audit();
    await it.press("Close");
    await it.expecting(REFUSED, async () => {
      await it.press("Drain");
      await it.sees("No other node could take the replicas");
    });

    const bob = await visit();
    await bob.go(link);
    await bob.press("Continue");
    await bob.press("Tokens");
    await bob.send("Make a token", { note: "nightly", scope: "read" }, "Make it");
    assert.equal(json(`fs stat . --token ${await bob.page.locator("dialog[open] pre").textContent()}`).owner, "bob");
    await bob.go("/queues/ads");
    assert.equal(await bob.page.locator("main form, nav [href='/nodes']").count(), 0);
    await bob.expecting(REFUSED, async () => {
      for (const address of ["/nodes", "/users", "/users/admin", "/groups", "/audit", "/quotas", "/files/home/admin"]) {
        assert.equal((await bob.go(address)).status(), 403, address);
        await bob.sees("You may not see this", "h1");
      }
      await bob.audit();
      await bob.go("/files/home");
      await bob.send("New folder", { ":name": "mine" }, "Make it");
      await bob.page.locator("dialog .alert.bad").waitFor();
    });
    await it.go("/audit?user=bob&kind=refusal");
    await it.sees("GET /nodes: only an admin");
  },

  async markup(visit) {
    const [it, { hostile }] = [await signedIn(visit, "admin"), given];
    const staysText = async (count) => {
      const text = await it.page.evaluate(() => {
        const values = [...document.querySelectorAll("input, textarea")].map((field) => field.value);
        return [document.body.textContent, ...values].join(" ");
      });
      assert.ok(text.split("<img src=x").length > count, `${it.page.url()} does not show it ${count} times`);
      assert.equal(await it.page.locator("main :is(img, script), #notices img").count(), 0, it.page.url());
    };
    await it.go("/files");
    await it.send("New folder", { ":name": hostile }, "Make it");
    await it.press(hostile);
    await it.sees("This folder is empty");
    await upload(it, `${hostile}.html`, `${hostile}<script>alert(1)</script>`);
    await it.press(`${hostile}.html`);
    await it.sees("alert(1)</script>", "pre");
    await staysText(4);
    const file = await it.page.getByRole("link", { name: "Download" }).getAttribute("href");
    await Promise.all([it.page.waitForEvent("download"), assert.rejects(it.go(file), /Download is starting/)]);
    await it.expecting(REFUSED, async () => {
      await it.send("Permissions", { mode: hostile }, "Save");
      await it.sees("is not a mode");
      await staysText(5);
      for (const address of ["/files/", "/queues/", "/users/", "/jobs/", "/", "/usage?from="]) {
        await it.go(address + encodeURIComponent(hostile));
        await staysText(0);
      }
    });
    await it.go("/tokens");
    await it.send("Make a token", { note: hostile }, "Make it");
    await it.sees("wm1_", "dialog");
    await it.go("/submit");
    await it.fill({ module: hostile, input: hostile, output: hostile, param: `a=${hostile}` });
    await it.sees("--param", "#preview");
    await it.press("Add an input");
    await it.sees("<img", "dialog");
    await staysText(12);
    const [good, bad, query] = [`/jobs/${given.good}`, `/jobs/${given.bad}`, encodeURIComponent(hostile)];
    const shown = { "/": 2, "/jobs": 2, [good]: 6, [`${good}/logs`]: 2, [`${good}/output`]: 2, [bad]: 3, "/trash": 1 };
    const more = {
      "/tokens": 1,
      "/audit": 2,
      [`/submit?from=${given.good}`]: 4,
      [`/sign-in?code=${query}&next=${query}`]: 2,
    };
    const asked = { [`/jobs?search=${query}&user=${query}&queue=${query}`]: 3, [`/users?search=${query}`]: 1 };
    for (const [address, count] of Object.entries({ ...shown, ...more, ...asked })) {
      await it.go(address);
      await staysText(count);
    }
  },

  async everyPage(visit) {
    const job = ["", "/tasks", "/logs", "/output"].map((tab) => `/jobs/${given.good}${tab}`);
    const files = ["/files/data", "/files/data/word", "/trash", "/buckets", "/quotas"];
    const people = ["/users", "/users/ada", "/groups", "/account", "/tokens", "/usage", "/audit"];
    const rest = [
      "/",
      "/jobs",
      `/jobs/${given.failed}`,
      "/submit",
      "/queues",
      "/queues/default",
      "/nodes",
      "/reference",
    ];
    for (const options of [{ colorScheme: "light" }, { colorScheme: "dark", viewport: { width: 360, height: 740 } }]) {
      const it = await signedIn(visit, "admin", options);
      for (const address of [...job, ...files, ...people, ...rest]) {
        assert.match(
          (await it.go(address)).headers()["content-security-policy"],
          /^default-src 'none'; script-src 'self';/,
        );
        await it.audit();
      }
    }
  },

  async singleSignOn(visit) {
    for (const [who, expected] of [
      ["1|ada|eng", "Queues"],
      ["2|eve", "You may not see this"],
    ]) {
      const it = await visit();
      await it.page.context().addCookies([{ name: "who", value: who, url: process.env.WASMILL_URL }]);
      await it.go("/queues");
      await it.expecting(REFUSED, async () => {
        await it.press("Use single sign-on");
        await it.sees(expected, "h1");
      });
    }
  },
};

browse(process.env.WASMILL_URL, journeys[process.argv[2]]);
