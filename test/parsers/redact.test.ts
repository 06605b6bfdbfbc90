import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { maskCredentials, preview } from '../../src/worker/observe/redact.ts';

// Each is a text and the part of it that must not survive.
const SECRETS = [
  ['sk-proj-Qx7Lm2Vb9Rt4Yh6Nk8Wz', 'Qx7'],
  ['ghp_Qx7Lm2Vb9Rt4Yh6Nk8Wz1234', 'Qx7'],
  ['AKIAQX7LM2VB9RT4YH6N', 'QX7'],
  ['eyJhbGciOiJIUzI1NiJ9.Qx7Lm2Vb9.Rt4Yh6', 'hbGci'],
  ['Authorization: Bearer Qx7', 'Qx7'],
  ['{"password": "Qx7 and more"}', 'Qx7'],
  ['{\\"api_key\\":\\"Qx7\\"}', 'Qx7'],
  ['my password is Qx7', 'Qx7'],
  ['AWS_SECRET_ACCESS_KEY=Qx7/abc', 'Qx7'],
  ['postgres://app:Qx7@db/main', 'Qx7'],
  ['-----BEGIN RSA PRIVATE KEY-----\nQx7', 'Qx7'],
  ['Qx7.doe+a@example.co.kr', 'Qx7'],
  ['4111 1111 1111 1111', '4111'],
  ['+82 (10) 9876-5432', '987'],
  ['Qx7Lm2Vb9Rt4Yh6Nk8WzQx7Lm2Vb9', 'Qx7'],
  ['known-to-us', 'known'],
  ...[
    ...[
      '비밀번호: Qx7',
      '비밀번호는 Qx7입니다',
      '비번=Qx7',
      '密码：Qx7',
      'パスワードはQx7',
      'Пароль: Qx7',
      'Contraseña: Qx7',
    ],
    ...[
      '**Password:** Qx7',
      '**Password**: `a Qx7`',
      '__Token:__ Qx7',
      'Password:\nQx7',
      'password: a&Qx7',
      'PIN: Qx7',
    ],
    ...['| password | Qx7 |', '| **API key** | `Qx7` |', '|db_password|Qx7|', '비밀번호 Qx7'],
    ...['DB_PASS=Qx7', 'dbPass := "Qx7"', 'PASSWORD_PROD=Qx7', 'STRIPE_KEY=Qx7', 'SECRET_KEY_BASE=Qx7', 'pw=Qx7'],
    ...['--password Qx7', '--db-pass "a Qx7"', '--api-key Qx7', 'mysql -u root -pQx7', 'sshpass -p Qx7'],
    ...['-u admin:Qx7', "--user 'admin:Qx7'", 'postgres://app:a@Qx7@db/main', 'Cookie: a=1; sid=Qx7'],
    ...['"pass":"Qx7"', '"pass":"a\\"Qx7"', "'password' => 'Qx7'", '<password>Qx7</password>', "env['TOKEN'] = 'Qx7'"],
    ...['Qx7%40example.com', 'Qx7＠example.com', "Qx7'neil@example.com", 'Qx7@회사.한국'],
  ].map((text) => [text, 'Qx7']),
  ['900102 - 2345671', '9001'],
  ['900102–2345671', '9001'],
  ['900102-2******', '9001'],
  ['９００１０２－２３４５６７１', '９００１'],
  ['홍길동@example.com', '홍길'],
  ['josé@example.com', 'jos'],
];

test('no part of a secret is left, wherever the cut falls', async () => {
  const filler = fc.array(fc.constantFrom('word ', '한국어 ', '\n', `sk-${'a'.repeat(100)} `, 'a, '), {
    maxLength: 60,
    size: 'max',
  });
  await fc.assert(
    fc.property(filler, fc.constantFrom(...SECRETS), filler, (before, [secret, mark], after) => {
      const shown = preview(`${before.join('')}${secret} ${after.join('')}`, ['known-to-us']);
      expect(shown).not.toContain(mark);
      expect(shown.length).toBeLessThanOrEqual(160);
    }),
    { seed: 3, numRuns: 5000 },
  );
});

test('any text gives a short, well-formed preview', async () => {
  await fc.assert(
    fc.property(fc.string({ unit: 'binary', maxLength: 700, size: 'max' }), (text) => {
      const shown = preview(text, []);
      expect(shown.length <= 160 && shown.isWellFormed()).toBe(true);
    }),
    { seed: 4, numRuns: 300 },
  );
});

test.each([
  'Summarise the task-manager notes from 2027-01-02, in 300 words.',
  '서울의 날씨는 어떤가요?',
  '비밀번호 변경 방법, cat token | wc',
  'def max_tokens(n): return n * 2',
  'mkdir -p out && sort -u names; bypass: none, spin: 3',
])('ordinary text is kept: %s', (text) => {
  expect(preview(text, [])).toBe(text);
});

test('a long text of one letter still has a preview', () => {
  expect(preview('x'.repeat(5000), [])).toBe('x'.repeat(160));
});

test('principals stay distinct', () => {
  for (const name of ['ana@example.com', '3f2b8c1e-9d4a-4b6f-8a21-5c7e9f0d1b23', '123456789012']) {
    expect(maskCredentials(name, [])).toBe(name);
  }
});
