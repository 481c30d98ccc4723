// What a stop or an undo gives back.
declare namespace Api {
  interface Withdrawn {
    prompt: string;
    images?: string[];
    files?: File[];
  }
  interface Forked {
    original_files?: File[];
  }
}
