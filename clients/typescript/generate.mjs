// Writes the sources that come from elsewhere: `node generate.mjs OPENAPI_JSON REPLICA_JS`.
import { readFileSync, writeFileSync } from 'node:fs';
import openapiTS, { astToString } from 'openapi-typescript';

const [documentPath, replicaPath] = process.argv.slice(2);
const document = JSON.parse(readFileSync(documentPath, 'utf8'));
const write = (name, ...lines) => writeFileSync(`src/${name}`, ['// Generated.', ...lines, ''].join('\n'));
const comment = (text) => (text ? `/** ${text.replaceAll('*/', '*\\/')} */\n` : '');

function typeOf(schema) {
  if (schema.$ref) return `Api.${schema.$ref.split('/').pop()}`;
  return schema.type === 'array' ? `${typeOf(schema.items)}[]` : 'unknown';
}

/** The method of Transport that reads an operation's answer, with its type. */
function readerOf({ responses, parameters = [] }) {
  const [, { content, headers }] = Object.entries(responses).find(([status]) => status.startsWith('2'));
  const json = content?.['application/json']?.schema;
  if (!content) return 'json<void>';
  if (content['text/event-stream']?.schema.$ref) {
    return parameters.some(({ name }) => name === 'cursor') ? 'frames' : 'events';
  }
  if (!json) return 'response';
  return headers?.Link ? `pages<${typeOf(json.items)}>` : `json<${typeOf(json)}>`;
}

/** The arguments are the ids in the path, the body, the query and the options, as far as it has them. */
function methodOf(path, method, operation) {
  const { operationId: id, parameters = [], requestBody: body } = operation;
  const inside = (place) => parameters.filter((parameter) => parameter.in === place);
  const args = inside('path').map(({ name }) => `${name}: string`);
  const call = [`method: '${method.toUpperCase()}'`, `path: at\`${path.replaceAll('{', '${')}\``];
  if (body) {
    const json = body.content['application/json']?.schema;
    args.push(json ? `body: ${typeOf(json)}${body.required ? '' : ' = {}'}` : 'upload: Upload');
    call.push(json ? 'body' : 'upload');
  }
  if (inside('query').length > 0) {
    args.push(`query?: operations['${id}']['parameters']['query']`);
    call.push('query');
  }
  return `${comment(`${operation.summary}.`)}${id}(${[...args, 'options?: CallOptions'].join(', ')}) {
    return this.transport.${readerOf(operation)}({ ${call.join(', ')}, ...options });
  }`;
}

write('openapi.ts', astToString(await openapiTS(structuredClone(document), { defaultNonNullable: false })));
write(
  'types.ts',
  `import type { components } from './openapi.js';`,
  ...Object.entries(document.components.schemas).map(
    ([name, { description }]) => `${comment(description)}export type ${name} = components['schemas']['${name}'];`,
  ),
  `${comment('What waits for an answer.')}export type Request = Approval | UserInput | ClientCall;`,
);
write(
  'operations.ts',
  `import type { operations } from './openapi.js';`,
  `import { at, type CallOptions, type Options, Transport, type Upload } from './transport.js';`,
  `import type * as Api from './types.js';`,
  `${comment('One method for each operation of the API.')}export class Operations {`,
  'private readonly transport: Transport;',
  'constructor(options: Options) { this.transport = new Transport(options); }',
  ...Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => methodOf(path, method, operation)),
  ),
  '}',
);
write('replica.js', `/** @import * as Api from './types.js' */`, '', readFileSync(replicaPath, 'utf8'));
