import assert from "node:assert/strict";
import { test } from "node:test";
import { settled } from "./browser.js";
import { button, field, figure, headline, page, row, server, shown } from "./user.js";

test("the frontier grows as fabrics are simulated, and a candidate opens with its time", async () => {
  await page.goto(`${server.address}#design`);
  await page.getByText(/^No choice yet/).waitFor();
  const dots = () => figure("Time against the network's cost").locator("circle").count();
  const early = await dots();
  await settled(page);
  assert.ok(early > 0 && (await dots()) > early);
  assert.match(await headline(), /^Choose rail-only at 1:1/);
  // 8 rails of 4 leaves and 2 spines, 256 NICs, and 512 cables.
  assert.deepEqual((await row("the choice")).slice(2, 4), ["48", "$1,856,000"]);

  const name = "rail at 2:1, leaves of 10, spray";
  const [, time] = await row(name);
  await button(`Open ${name} in the cluster view`).press("Enter");
  await shown("cluster");
  assert.ok((await headline()).includes(`takes ${time},`), `${time}: ${await headline()}`);
  assert.equal(await field("Fabric").inputValue(), "rail");
  await page.evaluate(() => history.back());
  await page.getByText(/^Choose rail-only/).waitFor();
});
