import * as fc from 'fast-check';

const lettersOf = (first, count, length) =>
  fc
    .array(fc.noBias(fc.integer({ min: first, max: first + count - 1 })), { minLength: length, maxLength: length })
    .map((codes) => String.fromCodePoint(...codes));

/** A word that nothing but the test could have written. A Latin one begins with a capital, so it is never a JSON key. */
export const privateWord = fc.oneof(
  lettersOf(0x61, 26, 8).map((letters) => `Zq${letters}`),
  lettersOf(0x31, 9, 8),
  lettersOf(0x430, 32, 8),
  lettersOf(0x628, 18, 8),
  lettersOf(0xe01, 46, 8),
  lettersOf(0xac00, 11_000, 5),
  lettersOf(0x4e00, 20_000, 5),
);

/** JSON as Python writes it, with an escape for all that is not ASCII. */
export const asciiJson = (value) =>
  JSON.stringify(value).replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** The ways in which an error may repeat a text. */
export const QUOTINGS = [
  (text) => text,
  (text) => text.toUpperCase(),
  (text) => text.slice(1, -1),
  (text) => text.replaceAll(' ', ''),
  (text) => `'${text}'`,
  (text) => `(${text})`,
  (text) => asciiJson(text).slice(1, -1),
  (text) => asciiJson({ content: text }),
  (text) => encodeURIComponent(text),
  (text) => `b'${encodeURIComponent(text).replaceAll('%', '\\x')}'`,
];
