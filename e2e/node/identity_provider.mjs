// An OIDC provider with the device flow, and the code flow for the console.
// It ends a login whose refresh token is used twice.
// Arguments: how many seconds a token lasts, and `jwt` or `opaque` for the access tokens.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [seconds, accessTokens] = [Number(process.argv[2]), process.argv[3]];
const GROUPS = { ann: ["payments", "on-call"], bob: ["on-call"], pat: ["platform"] };
const claimsOf = (person) => ({ groups: GROUPS[person] ?? [] });

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: [{
    client_id: "skillgate",
    token_endpoint_auth_method: "none",
    grant_types: ["urn:ietf:params:oauth:grant-type:device_code", "refresh_token"],
    response_types: [],
    redirect_uris: [],
  }, {
    client_id: "console",
    // A native client's loopback address may have any port.
    application_type: "native",
    token_endpoint_auth_method: "none",
    grant_types: ["authorization_code", "refresh_token"],
    redirect_uris: ["http://127.0.0.1/"],
  }],
  clientBasedCORS: (_, origin) => new URL(origin).hostname === "127.0.0.1",
  issueRefreshToken: (_, client, code) => client.clientId === "console" || code.scopes.has("offline_access"),
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { openid: ["sub"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...claimsOf(sub) }) }),
  extraTokenClaims: (_, token) => claimsOf(token.accountId),
  rotateRefreshToken: true,
  ttl: { AccessToken: seconds, IdToken: seconds, DeviceCode: 600, Grant: 3600, Interaction: 600, RefreshToken: 3600, Session: 3600 },
  features: {
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: accessTokens === "jwt",
      defaultResource: () => "urn:skillgate",
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "groups", audience: "skillgate", accessTokenFormat: "jwt" }),
    },
  },
});
// Its own pages would load a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
provider.on("grant.success", (context) => console.log(`granted ${context.oidc.params.grant_type}`));
provider.on("grant.error", (_, error) => console.log(`refused: ${error.error_detail ?? error.message}`));
provider.on("grant.revoked", () => console.log("revoked a grant"));
server.on("request", provider.callback());
console.log(`listening on ${issuer}`);
