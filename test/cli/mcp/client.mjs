// usage: client.mjs MODULES_DIRECTORY CONFIG SERVER SCRIPT [ROOT...]
// Starts a server of a client's configuration with the official SDK, and prints what SCRIPT returns. SCRIPT is
// the body of an async function of `client`, `run` and `setRoots`. With $REVISION it uses version 2 of the SDK, and
// that revision of the protocol, or `auto`.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [modules, configuration, name, script, ...given] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const revision = process.env.REVISION;
const { Client } = require(revision ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require(revision ? "@modelcontextprotocol/client/stdio" : "@modelcontextprotocol/sdk/client/stdio.js");
const rootsRequest = revision ? "roots/list" : require("@modelcontextprotocol/sdk/types.js").ListRootsRequestSchema;

let roots = given;
const client = new Client({ name: "test", version: "1" }, {
    capabilities: roots.length ? { roots: { listChanged: true } } : {},
    versionNegotiation: { mode: revision === "auto" ? revision : { pin: revision } },
});
if (roots.length) client.setRequestHandler(rootsRequest, () => ({ roots: roots.map((root) => ({ uri: pathToFileURL(root).href })) }));
await client.connect(new StdioClientTransport({ ...JSON.parse(readFileSync(configuration)).mcpServers[name], stderr: "ignore" }));
// Having listed them, the SDK checks each result against its tool's schema.
await client.listTools();
const run = (call, options) => client.callTool({ name: "run", arguments: call }, ...(revision ? [options] : [undefined, options]));
const setRoots = (...paths) => ((roots = paths), revision || client.sendRootsListChanged());
const AsyncFunction = (async () => {}).constructor;
console.log(JSON.stringify(await new AsyncFunction("client", "run", "setRoots", script)(client, run, setRoots)));
await client.close();
