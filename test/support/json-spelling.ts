import * as fc from 'fast-check';

const space = fc.constantFrom('', '', '', ' ', '\n', '\t', '\r\n  ');
const number = fc.oneof(
  fc.integer().map(String),
  fc.constantFrom('1.0', '-0', '0e0', '1E+2', '2.50e-3', '12345678901234567890', '0.1'),
);

const unicodeEscape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Any spelling of this text as a JSON string. */
export const spelled = (text) =>
  fc.array(fc.nat(5), { minLength: 8, maxLength: 8 }).map((choices) => {
    const characters = [...text].map((character, index) => {
      const choice = choices[index % 8];
      if (choice === 0) return character.split('').map(unicodeEscape).join('');
      return choice === 1 && character === '/' ? '\\/' : JSON.stringify(character).slice(1, -1);
    });
    return `"${characters.join('')}"`;
  });

const tricky = fc.constantFrom(
  '"',
  '\\',
  '/',
  '{',
  '}',
  '[',
  ',',
  ':',
  '\n',
  '한',
  '🌍',
  '\ufeff',
  'a',
  'model',
  ' ',
  '!#',
);
export const jsonString = fc
  .oneof(fc.string({ unit: tricky, maxLength: 30 }), fc.string({ unit: 'binary' }))
  .chain(spelled);

const padded = (inner) => fc.tuple(space, inner, space).map((parts) => parts.join(''));
const wrapped = (open, items, close) =>
  fc.tuple(items, space).map(([list, gap]) => open + (list.join(',') || gap) + close);
export const memberOf = (key, value) => fc.tuple(padded(key), padded(value)).map((pair) => pair.join(':'));

export const { jsonValue, jsonObject } = fc.letrec((tie) => ({
  jsonValue: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom('true', 'false', 'null'),
    number,
    jsonString,
    wrapped('[', fc.array(padded(tie('jsonValue')), { maxLength: 4 }), ']'),
    tie('jsonObject'),
  ),
  jsonObject: wrapped('{', fc.array(memberOf(jsonString, tie('jsonValue')), { maxLength: 4 }), '}'),
}));
