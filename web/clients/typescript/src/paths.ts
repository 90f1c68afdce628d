// Paths on a grid, and how they and other names are written in a URL.

import { RefusedError } from "./errors.js";

export function invalid(detail: string): RefusedError {
  return RefusedError.of("invalid", detail);
}

/** The whole path, with no empty name or `.` in it. One that does not start with `/` is in `home`. */
export function resolve(path: string, home: string): string {
  // An unset variable must not come to mean the whole home.
  if (!path) throw invalid("a path is empty; write . for your home");
  if (path.startsWith("s3://")) throw invalid(`a path on the grid is needed here, and ${path} is on S3`);
  const names = (path.startsWith("/") ? path : `${home}/${path}`).split("/");
  return `/${names
    .filter((name) => name !== "" && name !== ".")
    .map(checked)
    .join("/")}`;
}

export function join(folder: string, name: string): string {
  return folder.endsWith("/") ? folder + name : `${folder}/${name}`;
}

/** The names that follow `folder` in a path beneath it. */
export function within(folder: string, path: string): string[] {
  return path.slice(join(folder, "").length).split("/");
}

export function lastName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Refuses what would mean another place in a URL, or cannot be written in one. */
export function checked(name: string): string {
  if (["", ".", ".."].includes(name) || /\p{Surrogate}/u.test(name)) {
    throw invalid(`${JSON.stringify(name)} cannot be a name on a grid`);
  }
  return name;
}

/** A parameter of a route. Only a path keeps its slashes. */
export function escape(parameter: string, value: string | number | undefined, home: string): string {
  const text = String(value ?? "");
  const names = parameter === "path" ? resolve(text, home).slice(1).split("/") : [checked(text)];
  return names.map(encodeURIComponent).join("/");
}
