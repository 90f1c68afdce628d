// A real OpenID Connect provider on loopback. It prints its address, and signs in whoever the cookie `who` describes.

const { createServer } = require("node:http");

async function main([host, callback]) {
  const { default: Provider } = await import(require.resolve("oidc-provider"));
  const accounts = new Map();
  const server = createServer();
  await new Promise((listening) => server.listen(0, host, listening));
  const issuer = `http://${host}:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "wasmill", client_secret: "its-secret", redirect_uris: [callback] }],
    claims: { profile: ["preferred_username"], groups: ["groups"] },
    cookies: { keys: ["for tests"] },
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_, accountId) => ({ accountId, claims: () => accounts.get(accountId) }),
  });
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return provider.callback()(request, response);
    const [sub, name, ...groups] = request.headers.cookie.match(/who=([^;]*)/)[1].split("|");
    accounts.set(sub, { sub, preferred_username: name, groups });
    const grant = new provider.Grant({ accountId: sub, clientId: "wasmill" });
    grant.addOIDCScope((await provider.interactionDetails(request, response)).params.scope);
    const result = { login: { accountId: sub }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  });
  console.log(issuer);
  process.stdin.on("end", () => process.exit()).resume();
}

main(process.argv.slice(2));
