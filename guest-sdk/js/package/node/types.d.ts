/** A key or a value as the engine has it. An integer is a bigint, a float a number, and text a buffer. */
export type Item = null | boolean | bigint | number | Buffer | Item[] | Members | { reversed: Item };

export interface Members {
  members: [Buffer, Item][];
}

export interface Origin {
  input: number;
  path: string;
  isFirst: boolean;
}

/** A record. Only one that a map reads has an origin. */
export interface Entry {
  key: Item;
  secondary?: Item;
  value?: Item;
  origin?: Origin;
}
