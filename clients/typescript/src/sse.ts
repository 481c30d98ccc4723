import { unreachable } from './error.js';

/**
 * Yields the whole frames of a stream of server-sent events, and throws when it ends, as it never should.
 * Each read is passed through wait, which can bound it.
 */
export async function* readFrames(
  response: Response,
  wait: <T>(read: Promise<T>) => Promise<T>,
): AsyncGenerator<{ id: string; data: string }, never> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader() ?? unreachable(undefined);
  for (let partial = '', id = '', data = ''; ; ) {
    const { value } = await wait(reader.read()).catch(unreachable);
    const lines = (value ?? unreachable(undefined)).split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    for (const line of lines) {
      if (line.startsWith('id:')) id = line.slice('id:'.length).trim();
      else if (line.startsWith('data:')) data += line.slice('data:'.length);
      else if (line.trim() === '' && data !== '') {
        yield { id, data };
        data = '';
      }
    }
  }
}
