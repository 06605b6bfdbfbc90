// Writes docs/openapi.json and docs/iop.schema.json from the zod schemas: npm run schemas
import { writeFileSync } from 'node:fs';
import * as z from 'zod';
import { CatalogVersion } from '../src/protocol/admin/catalog.ts';
import { ADMIN_PREFIX, adminRoutes } from '../src/protocol/admin/index.ts';
import { KeyInfo } from '../src/protocol/admin/keys.ts';
import { SeriesPoint, UsageRow } from '../src/protocol/admin/ledger.ts';
import { DoctorCheck, ProviderStatus } from '../src/protocol/admin/providers.ts';
import { RunnerInfo } from '../src/protocol/admin/runners.ts';
import { Catalog, PublishedCatalog } from '../src/protocol/catalog.ts';
import { Count, LedgerRecord } from '../src/protocol/record.ts';

const ErrorReply = z.object({
  error: z.object({ message: z.string(), type: z.string(), param: z.string().nullable(), code: z.string() }),
});

/** The shapes that get a name of their own, and so a type of their own in a generated client. */
const NAMED = {
  CaptureState: adminRoutes.getCapture.response,
  CatalogVersion,
  Count,
  DoctorCheck,
  DrainState: adminRoutes.drainProvider.response,
  ErrorReply,
  KeyInfo,
  LedgerRecord,
  NewKey: adminRoutes.createKey.response,
  ProviderStatus,
  PublishedCatalog,
  RunnerInfo,
  SeriesPoint,
  UsageRow,
};

const componentUri = (name) => `#/components/schemas/${name}`;
const capitalized = (name) => name[0].toUpperCase() + name.slice(1);

/** Removes what zod says that is true of its own checks but would mislead a reader of the schema. */
const tidy =
  (io) =>
  ({ zodSchema, jsonSchema }) => {
    const { type, checks } = zodSchema.def;
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    if (jsonSchema.format?.startsWith('date')) delete jsonSchema.pattern;
    // These patterns apply after trimming or lowering the case, so they would refuse text that IOP accepts.
    if (checks?.some((check) => check._zod.def.check === 'overwrite')) delete jsonSchema.pattern;
    // Replies may gain fields.
    if (io === 'output' && type === 'object') delete jsonSchema.additionalProperties;
    // z.json() is a recursive union, where JSON Schema needs to say nothing at all.
    if (type === 'record' && zodSchema.def.valueType.def.type === 'lazy') jsonSchema.additionalProperties = true;
  };

/** JSON Schemas for `schemas`, by name, that refer to each other as OpenAPI components. */
function components(schemas, io) {
  const registry = z.registry();
  for (const [id, schema] of schemas) registry.add(schema, { id });
  const converted = z.toJSONSchema(registry, { io, uri: componentUri, override: tidy(io) }).schemas;
  return Object.fromEntries(
    schemas.map(([id]) => {
      const { $schema, $id, ...schema } = converted[id];
      return [id, schema];
    }),
  );
}

function parameters({ path, query }) {
  const inPath = [...path.matchAll(/:(\w+)/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const { properties = {}, required = [] } = query
    ? z.toJSONSchema(query, { io: 'input', override: tidy('input') })
    : {};
  const inQuery = Object.entries(properties).map(([name, { description, ...schema }]) => ({
    name,
    in: 'query',
    description,
    required: required.includes(name),
    schema,
  }));
  return [...inPath, ...inQuery];
}

function openApi() {
  const names = { body: new Map(), response: new Map(Object.entries(NAMED).map(([name, schema]) => [schema, name])) };
  function json(part, schema, name) {
    if (!names[part].has(schema)) names[part].set(schema, name);
    return { 'application/json': { schema: { $ref: componentUri(names[part].get(schema)) } } };
  }

  const paths = {};
  for (const [call, route] of Object.entries(adminRoutes)) {
    const path = ADMIN_PREFIX + route.path.replace(/:(\w+)/g, '{$1}');
    const readable = route.method === 'GET' && !route.sensitive;
    const content = route.response
      ? json('response', route.response, `${capitalized(call)}Reply`)
      : Object.fromEntries(route.produces.map((type) => [type, { schema: { type: 'string' } }]));
    paths[path] ??= {};
    paths[path][route.method.toLowerCase()] = {
      operationId: call,
      summary: route.summary,
      security: readable ? [{ adminToken: [] }, { readToken: [] }] : [{ adminToken: [] }],
      parameters: parameters(route),
      requestBody: route.body && { required: true, content: json('body', route.body, `${capitalized(call)}Body`) },
      responses: { 200: { description: 'Done.', content }, default: { $ref: '#/components/responses/Error' } },
    };
  }

  const byName = (part) => [...names[part]].map(([schema, name]) => [name, schema]);
  const bearer = (secret) => ({ type: 'http', scheme: 'bearer', description: `The Worker's ${secret} secret.` });
  return {
    openapi: '3.1.0',
    info: { title: 'IOP admin API', version: '1', license: { name: 'MIT', identifier: 'MIT' } },
    servers: [{ url: '{gateway}', variables: { gateway: { default: 'http://127.0.0.1:8787' } } }],
    paths,
    components: {
      securitySchemes: { adminToken: bearer('IOP_ADMIN_TOKEN'), readToken: bearer('IOP_READ_TOKEN') },
      responses: { Error: { description: 'Refused, or failed.', content: json('response', ErrorReply) } },
      schemas: { ...components(byName('response'), 'output'), ...components(byName('body'), 'input') },
    },
  };
}

function catalogSchema() {
  // Draft 7 is the newest that every TOML editor reads.
  const { $schema, definitions, ...schema } = z.toJSONSchema(Catalog, {
    io: 'input',
    target: 'draft-07',
    override: tidy('input'),
  });
  const description = 'The catalog of an IOP gateway. `iop check` also checks what spans several keys.';
  return { $schema, title: 'iop.toml', description, ...schema };
}

/** Each generated file's text, by its URL. */
export function generatedFiles() {
  return Object.entries({ 'openapi.json': openApi(), 'iop.schema.json': catalogSchema() }).map(([name, document]) => ({
    url: new URL(`../docs/${name}`, import.meta.url),
    text: `${JSON.stringify(document, null, 2)}\n`,
  }));
}

if (import.meta.main) for (const { url, text } of generatedFiles()) writeFileSync(url, text);
