// Signing in at an OIDC provider whose tokens last two seconds.
import assert from "node:assert/strict";

const stored = (page, key) => page.evaluate((key) => sessionStorage.getItem(`skillgate.${key}`), key);

async function signInAs({ page, sees, button }, person) {
  await page.getByRole("button", { name: "Sign in with 127.0.0.1" }).click();
  await page.locator("[name=login]").fill(person);
  await page.locator("[name=password]").fill("any");
  await button("Sign-in").click();
  await button("Continue").click();
  await sees("user in acme");
  await sees(person);
}

async function anAnswerThatThisTabDidNotAskForIsRefused({ page, sees }, url) {
  await page.goto("about:blank");
  await page.goto(`${url}/#code=planted&state=guessed`);
  await sees("was not started in this tab");
  assert.doesNotMatch(page.url(), /planted/);
}

async function itLeadsBackToTheViewThatWasWanted(viewer, url) {
  const { page } = viewer;
  await page.goto(`${url}/#/decisions?show=deny`);
  await signInAs(viewer, "ann");
  assert.equal(page.url(), `${url}/#/decisions?show=deny`);
}

async function anExpiredTokenIsRenewedUnseen({ page, visit, sees }) {
  const first = await stored(page, "token");
  await page.waitForFunction((first) => sessionStorage.getItem("skillgate.token") !== first, first);
  await visit("Sessions");
  await sees("No live sessions");
}

async function aLoginThatTheProviderEndsAsksAgain({ page, sees }) {
  const { client, refreshToken } = JSON.parse(await stored(page, "login"));
  const body = new URLSearchParams({ client_id: client.clientId, token: refreshToken });
  assert.ok((await fetch(client.revocationEndpoint, { method: "POST", body })).ok);
  await sees("Your sign-in has expired");
  assert.deepEqual(await page.evaluate(() => Object.keys(sessionStorage)), []);
}

async function signingOutRevokesTheLogin(viewer) {
  const { page, button } = viewer;
  await page.context().clearCookies();
  await signInAs(viewer, "bob");
  const { client, refreshToken } = JSON.parse(await stored(page, "login"));
  await Promise.all([page.waitForResponse(client.revocationEndpoint), button("Sign out").click()]);
  const body = new URLSearchParams({
    grant_type: "refresh_token",
    client_id: client.clientId,
    refresh_token: refreshToken,
  });
  assert.equal((await fetch(client.tokenEndpoint, { method: "POST", body })).status, 400);
}

export const steps = [
  anAnswerThatThisTabDidNotAskForIsRefused,
  itLeadsBackToTheViewThatWasWanted,
  anExpiredTokenIsRenewedUnseen,
  aLoginThatTheProviderEndsAsksAgain,
  signingOutRevokesTheLogin,
];
