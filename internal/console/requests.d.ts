// What the cards, waits and rules read of the API, beyond api.d.ts.
declare namespace Api {
  interface RequestState extends Asking, Ending {
    id: string;
    kind: Request['kind'];
    pending?: Request;
  }
  interface RuleSet {
    source: 'thread' | 'profile' | 'project' | 'config';
    name?: string;
    rules?: Rule[];
    granted?: Needs;
  }
  interface Waiting {
    raise?: Budget;
    since?: string;
  }
  interface Thread {
    root_turn_id?: string;
    model_provider?: string;
    model_provider_id?: string;
  }
}

interface JSON {
  parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): any;
  rawJSON(text: string): object;
}
