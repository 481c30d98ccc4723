import { Operations } from './operations.js';
import { Replica } from './replica.js';
import type { CallOptions } from './transport.js';

export { Replica };
export { HoldfastError } from './error.js';
export type { CallOptions, Frame, Options, Page, Pages, Upload } from './transport.js';
export type * from './types.js';

/** A client of one daemon. */
export class Holdfast extends Operations {
  /**
   * Yields a thread as it is, and again after each event, until it is deleted.
   * Each time it is the same replica, whose rows are replaced and never changed.
   */
  async *watch(id: string, options?: CallOptions): AsyncGenerator<Replica, void> {
    for (const replica = new Replica(); ; ) {
      replica.reset(await this.getSnapshot(id, {}, options), false);
      yield replica;
      for await (const event of this.streamThread(id, { since_seq: replica.seq }, options)) {
        if (event.event === 'thread.deleted') return;
        if (!replica.apply(event)) break;
        yield replica;
      }
    }
  }
}
