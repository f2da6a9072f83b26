// Follows a refusal to the authorization server with the official MCP client: node mcp_discovery.mjs URL
import {
  discoverOAuthProtectedResourceMetadata,
  extractWWWAuthenticateParams,
  selectResourceURL,
} from "@modelcontextprotocol/sdk/client/auth.js";

const url = process.argv[2];
const { resourceMetadataUrl } = extractWWWAuthenticateParams(await fetch(url, { method: "POST" }));
const metadata = await discoverOAuthProtectedResourceMetadata(url, { resourceMetadataUrl });
// This fails unless the metadata is for the server at `url`.
const resource = await selectResourceURL(url, {}, metadata);
console.log(JSON.stringify({ pointer: resourceMetadataUrl, issuers: metadata.authorization_servers, resource }));
