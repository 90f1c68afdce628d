// A real Chromium, in which any error in the console, any request to another host and any alert fails the test.

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { delimiter, join } = require("node:path");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

function browserPath() {
  const places = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  return process.env.WASMILL_BROWSER ?? places.find(existsSync);
}

class Visit {
  constructor(page, url) {
    Object.assign(this, { page, url, errors: [], expected: null });
    page.setDefaultTimeout(30000);
    page.on("pageerror", (error) => this.errors.push(error.message));
    page.on("console", (message) => {
      const isExpected = this.expected?.test(message.text());
      if (["error", "warning"].includes(message.type()) && !isExpected)
        this.errors.push(`${page.url()}: ${message.text()}`);
    });
    page.on("request", (request) => {
      if (new URL(request.url()).hostname !== new URL(url).hostname) this.errors.push(`it fetched ${request.url()}`);
    });
    page.on("dialog", (dialog) => {
      if (dialog.type() !== "confirm") this.errors.push(`a script opened a dialog: ${dialog.message()}`);
      return dialog.accept();
    });
  }

  go(address) {
    return this.page.goto(new URL(address, this.url).href);
  }

  // Within the dialog, if one is open.
  within() {
    return this.page.locator("dialog[open], body:not(:has(dialog[open]))");
  }

  async press(name) {
    const within = this.within();
    const [button, link] = ["button", "link"].map((role) => within.getByRole(role, { name, exact: true }));
    await button.or(link).last().click();
  }

  async fill(fields) {
    for (const [name, value] of Object.entries(fields)) {
      const field = this.within().locator(`[name="${name}"]:not([type=hidden])`).first();
      const kind = await field.evaluate((it) => {
        it.closest("details")?.setAttribute("open", "");
        return it.type;
      });
      await field[{ checkbox: "setChecked", "select-one": "selectOption" }[kind] ?? "fill"](value);
    }
  }

  // Opens a dialog, fills it in and sends it.
  async send(opener, fields, label) {
    await this.press(opener);
    await this.fill(fields);
    await this.press(label);
  }

  sees(text, selector = "body") {
    return this.page.locator(selector).getByText(text).filter({ visible: true }).first().waitFor();
  }

  async signIn(user, password) {
    await this.fill({ user, password });
    await this.press("Sign in");
  }

  // The browser itself logs each answer that is a refusal.
  async expecting(pattern, steps) {
    this.expected = pattern;
    await steps();
    this.expected = null;
  }

  async audit() {
    await this.page.evaluate(axe.source);
    const { violations } = await this.page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
    const grave = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(
      grave.map(({ id, nodes }) => `${this.page.url()}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
      [],
    );
    const spill = await this.page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    assert.equal(spill, 0, `${this.page.url()} is wider than the window`);
  }
}

// Runs steps that are given a way to begin visits, each with cookies of its own.
async function browse(url, steps) {
  const [browser, visits] = [await chromium.launch({ executablePath: browserPath(), args: QUIET }), []];
  const visit = async (options) => {
    visits.push(new Visit(await (await browser.newContext(options)).newPage(), url));
    return visits.at(-1);
  };
  try {
    await steps(visit);
    assert.deepEqual(
      visits.flatMap((it) => it.errors),
      [],
    );
  } catch (error) {
    for (const { page, errors } of visits) console.error(page.url(), errors, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

module.exports = { browse };
