export const PREVIEW_LENGTH = 160;
/** How much of a text is read for its preview. This bounds the work, whatever the text's size. */
export const PREVIEW_SOURCE_LENGTH = 512;
/** A number whose groups are spaced out. Other secrets are one word, or are masked to the end of the text. */
const LONGEST_SPACED_SECRET_LENGTH = 32;
const MIN_KNOWN_SECRET_LENGTH = 6;

/** The start of a word, also after an escape like \n in JSON that is shown as it was written. */
const START = String.raw`(?<![A-Za-z0-9](?<!\\[nrt]))`;

const KEY_BY_SHAPE = [
  String.raw`(?:[spr]k|iop[a-z]*|gh[pousr]|github_pat|glpat|xox[a-z]|hf|gsk|xai|npm|pypi|cfast|nvapi)[-_][\w-]{8,}`,
  '(?:AKIA|ASIA)[A-Z0-9]{12,}',
  String.raw`AIza[\w-]{20,}`,
  String.raw`eyJ[\w-]{8,}(?:\.[\w-]*){0,2}`,
].join('|');

const SHAPED = new RegExp(`${START}(?:${KEY_BY_SHAPE})|-----BEGIN [A-Z ]{0,30}PRIVATE KEY[^]*`, 'g');
/** SHAPED and LONG_WORD try every letter, so each runs only on text that passes a test which skips ahead. */
const MAY_BE_SHAPED = /[-_][\w-]{8}|A[KS]IA|AIza|eyJ/;
const LETTER_BY_DIGIT = /\d(?:[a-z]|(?<=[a-z].))/i;

const PASSWORD_IN_OTHER_LANGUAGES =
  '비밀 ?번호|비번|암호|패스워드|인증 ?번호|토큰|密[码碼钥]|口令|パスワード|暗証番号|пароль|contraseña|passwort|kennwort|' +
  'mot de passe|senha|wachtwoord';
const LABEL = [
  String.raw`(?:pass(?:word|wd|phrase|code)|secret)s?(?:[_-]\w{1,16}|\d{1,2})?`,
  '(?<!by|com|sur)pass|pwd|(?<![a-z])(?:pw|pin|otp|cvv|auth)|token|credentials?',
  '(?:api|access|private|secret|account|license)[ _-]?key|_key',
  PASSWORD_IN_OTHER_LANGUAGES,
].join('|');
/** A closing quote, or Markdown's emphasis, on either side of the colon. */
const AFTER_LABEL = String.raw`(?:\\?["'\]*_\x60]{0,3}[ \t]{0,4}(?:=>|:=|[:=：＝])(?:\*{1,2}|__)?\s{0,8}| (?:is|was):? |[은는] |[は是为] ?)`;
const FLAG = '--[a-z-]{0,20}(?:pass(?:word|wd|phrase)?|pwd|token|secret|key) {1,4}(?!-)';
/** `-p` is a port or a folder to most programs. */
const SHORT_FLAG = String.raw`(?:mysql\w{0,5}|mariadb|sshpass|docker login) (?:[^\n]{0,80}? )?-p ?|redis-cli (?:[^\n]{0,80}? )?-a `;
const USER_FLAG = String.raw`(?<![\w-])(?:-u|--(?:proxy-)?user)[ =]{0,4}["']?[^\s:]{1,64}:`;
/** A table's cell that holds a label, up to the next cell. */
const CELL = String.raw`\| {0,8}[*\x60]{0,2}(?:\w{1,24}[ _])?(?:${LABEL})[*\x60]{0,2} {0,32}\| {0,32}(?![\s|])`;
/** Korean needs no colon, as the change of script shows where the value begins. */
const KOREAN_LABEL = '(?:비밀 ?번호|비번|암호|패스워드|인증 ?번호) {1,4}(?=[!-~])';
const VALUE = String.raw`\\"[^"]*"?|"(?:[^"\\]|\\[^])*"?|'[^']*'?|\x60[^\x60]*\x60?|\S+`;
/** A label is kept, and what it labels is masked. */
const LABELLED = new RegExp(
  `((?:bearer|authorization: {0,4}(?:basic|token)) {1,4}|(?:${LABEL})${AFTER_LABEL}|<(?:${LABEL})>|` +
    `${CELL}|${KOREAN_LABEL}|${FLAG}|${SHORT_FLAG}|${USER_FLAG})(?:${VALUE})`,
  'gi',
);
/** Every label ends in one of these, or in a letter that is not ASCII. Most names have none. */
const MAY_BE_LABELLED = /[^\w./-]/;
const COOKIES = /(cookie: {0,4})[^\s=]{1,64}=[^\n"']*/gi;
const URL_PASSWORD = /(:\/\/)[^\s/]{1,256}@/g;
const AT_SIGN = /[@＠]|%40/;
const IN_ADDRESS = String.raw`\p{L}\p{M}\p{N}_-`;
const EMAIL = new RegExp(
  String.raw`(?<![.+%'${IN_ADDRESS}])[.+%'${IN_ADDRESS}]+(?:[@＠]|%40)[${IN_ADDRESS}]+(?:\.[${IN_ADDRESS}]+)+`,
  'gu',
);
/** The second form is a Korean resident number with its end starred out, which still gives a birthday. */
const LONG_NUMBER = /\p{Nd}(?:[\s().\p{Pd}−]{0,3}\p{Nd}){8,}|\d{6} ?\p{Pd} ?\d\*{6}/gu;
const LONG_WORD = /(?<![\w+=-])[\w+=-]{24,}/g;

export function maskKnown(text: string, known: readonly string[]): string {
  let masked = text;
  for (const secret of known) {
    if (secret.length >= MIN_KNOWN_SECRET_LENGTH && masked.includes(secret)) {
      masked = masked.replaceAll(secret, '[secret]');
    }
  }
  return masked;
}

/** Masks credentials: `known` ones, well-known key formats, and anything labelled as a secret. */
export function maskCredentials(text: string, known: readonly string[]): string {
  let masked = maskKnown(text, known);
  if (masked.includes('@')) masked = masked.replace(URL_PASSWORD, '$1[secret]@');
  if (MAY_BE_LABELLED.test(masked)) masked = masked.replace(LABELLED, '$1[secret]');
  return MAY_BE_SHAPED.test(masked) ? masked.replace(SHAPED, '[secret]') : masked;
}

/** Masks credentials, cookies, email addresses and long numbers. */
export function maskAll(text: string, known: readonly string[]): string {
  let masked = maskCredentials(text, known).replace(COOKIES, '$1[secret]');
  if (AT_SIGN.test(masked)) masked = masked.replace(EMAIL, '[email]');
  if (LETTER_BY_DIGIT.test(masked)) {
    masked = masked.replace(LONG_WORD, (word) => (LETTER_BY_DIGIT.test(word) ? '[secret]' : word));
  }
  return masked.replace(LONG_NUMBER, '[number]');
}

/** Redacts, then cuts: the other way round would leave half a secret that no pattern knows. */
export function preview(text: string, known: readonly string[]): string {
  const masked = maskAll(text.slice(0, PREVIEW_SOURCE_LENGTH), known);
  let end = masked.length;
  if (text.length >= PREVIEW_SOURCE_LENGTH) {
    // The source was itself cut, perhaps inside a secret, and masking may have pulled that end into view.
    end = Math.max(0, end - LONGEST_SPACED_SECRET_LENGTH);
    const floor = Math.max(0, end - PREVIEW_LENGTH);
    while (end > floor && masked.charCodeAt(end - 1) > 0x20 && masked.charCodeAt(end - 1) < 0x7f) end--;
  }
  return masked.slice(0, Math.min(end, PREVIEW_LENGTH)).toWellFormed();
}
