// The words that engines, vendors and runners write their errors in. A long prompt holds many of them by chance, so
// these are not taken for quotes of it. None may say anything about a person.
const FUNCTION_WORDS = `
a about above after again against all already also an and another any are as at be because been before being below
between but by can cannot could did do does doesn don during each either for from had has have how however if in
instead into is isn it its least less like may more most much must need no none nor not of off on once one only or other
our out over own per please s same should so some such t than that the their then there these this through to too try
under until up use used using was we were what when where which while who will with within without would yet you your`;

const WORDS = `
accept access account active add allocate allow api apply argument array assistant attempt audio auth authenticate
authentication authorization auto automatic available backend bad base batch began begin beginning billing block body
bool boolean break broken budget buffer build busy byte cache call cancel cancelled capacity char character chat check
choice chunk client close code column command complete completion concurrency concurrent config configure connect
connection contain content context conversation conversion convert core count crash create current custom data deadline
decode default define deployment detail determine developer device dict dictionary dimension disable disconnect document
done down duplicate effort element email embed embedding empty enable encode encounter end endpoint engine entry enum
eof eos equal err errno error event exceed exception exhaust exist exit expand expect expire extra fail failure false
fetch field file filter find finish flag float follow forbidden format found function gateway gave generate generation
get give given got gpu grammar greater guardrail handle header high hint host html http https id image implement include
incomplete incorrect increase increasing index information input instruction insufficient int integer interface internal
intervene invalid issue item iterator json key kv large last later length level limit line list literal load log logit
logprobs long longer look loop lost low malformed many map match max maximum medium memory message method min minimum
minute mismatch missing mixed mode model module multimodal multiple n name named network new non null number object
occur old open operation option organization output overflow overload parallel param parameter parse parser part pause
payload penalty permission permit piece plan point policy pos position previous probs process produce program prompt
property provide provider proxy queue quota quote range rate raw reach read ready reason reasoning receive reduce ref
refusal refuse reject remain reply request require reset resource respond response restart result retry return role
route run runner running runtime safety sample sampling schema second secret seed send sent sequence server service set
setting shorter shut shutdown size slot small specified stack start state status stop stopped store str stream string
struct structure support syntax system temperature template temporarily text think time timeout token tokenize tokenizer
tool top total trace true truncate turn type unable unauthorized unavailable unexpected unknown unmarshal unprocessable
unreachable unreadable unrecognized unsupported unterminated upstream url usage user valid validate validation validator
value version video violation wait window worker wrap write wrong

ai anthropic claude codex cpp cpu cuda gguf go jinja k litellm llama mmproj nccl nginx ollama oom openai p pydantic
sglang vllm vram
gb gib kb kib mb mib ms rpm tpm eacces econnrefused econnreset ehostunreach enoent enotfound epipe etimedout
sigabrt sigkill sigsegv sigterm`;

/**
 * These are an error's own even if the prompt has them too. A word that a person's text could hang on, such as
 * "positive" or "terminate", belongs here and not in the list above.
 */
export const STOCK_PHRASES = new RegExp(
  [
    "the prompt is too long for this model's context length",
    "(?:this model's )?maximum context length(?: is)?",
    '(?:the input length )?exceeds the (?:available )?context (?:length|size|window)',
    String.raw`see stack trace \(above\) for the root cause`,
    'out of memory|rate limit (?:reached|exceeded)|internal server error|not logged in|please run /login',
    'must be (?:an? )?(?:non-)?(?:positive|negative) (?:integer|number)|must be non-negative',
    '(?:process|connection|stream|worker) (?:has |was )?(?:terminated|termination|killed|aborted)|signal: (?:killed|aborted)',
    '(?:request|operation)[ _](?:was )?aborted|engine (?:is )?dead|(?:permission|access)[ _]denied',
    'credit balance is too low|insufficient[ _](?:credits?|balance)',
  ].join('|'),
  'gi',
);
/** The name of a class, such as `EngineDeadError`, may have these too. */
const IN_CLASS_NAME = /^(?:Abort|Aborted|Dead|Denied)$/;

const FUNCTION_VOCABULARY = new Set(FUNCTION_WORDS.trim().split(/\s+/));
const VOCABULARY = new Set([...FUNCTION_VOCABULARY, ...WORDS.trim().split(/\s+/)]);
const ENDING = /(?:e?s|e?d|ing|ly)$/;

function isListed(word: string): boolean {
  if (VOCABULARY.has(word)) return true;
  // Short stems would let in too much: "aids" is no form of an error's word, and neither is "bed".
  const stem = word.replace(ENDING, '');
  return stem.length > 2 && (VOCABULARY.has(stem) || VOCABULARY.has(`${stem}e`));
}

/** Takes a word in any case, or several joined as in `BadRequestError`. */
export function isErrorWord(word: string): boolean {
  if (isListed(word.toLowerCase())) return true;
  const parts = word.split(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/);
  return parts.length > 1 && parts.every((part) => isListed(part.toLowerCase()) || IN_CLASS_NAME.test(part));
}

/** Takes a word in lower case. */
export const isFunctionWord = (word: string): boolean => FUNCTION_VOCABULARY.has(word);

/** A field's name, a code or a legal value made of these words, such as `messages[0].role` or `json_object`. */
export function isCommonName(text: string): boolean {
  return (text.replace(/\[\d{1,3}\]/g, '').match(/[^_.[\]-]+/g) ?? []).every(isErrorWord);
}
