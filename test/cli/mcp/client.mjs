// usage: client.mjs MODULES_DIRECTORY CONFIG SERVER SCRIPT [ROOT...]
// Starts a server of a client's configuration with the official SDK, and prints what SCRIPT returns. SCRIPT is
// the body of an async function of `client`, `run` and `setRoots`.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [modules, configuration, name, script, ...given] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ListRootsRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

let roots = given;
const client = new Client({ name: "test", version: "1" }, { capabilities: roots.length ? { roots: { listChanged: true } } : {} });
if (roots.length) client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: roots.map((root) => ({ uri: pathToFileURL(root).href })) }));
await client.connect(new StdioClientTransport({ ...JSON.parse(readFileSync(configuration)).mcpServers[name], stderr: "ignore" }));
// Having listed them, the SDK checks each result against its tool's schema.
await client.listTools();
const run = (call, options) => client.callTool({ name: "run", arguments: call }, undefined, options);
const setRoots = (...paths) => ((roots = paths), client.sendRootsListChanged());
const AsyncFunction = (async () => {}).constructor;
console.log(JSON.stringify(await new AsyncFunction("client", "run", "setRoots", script)(client, run, setRoots)));
await client.close();
