// The program behind the manual's commands.
'use strict';

function parse(text) {
  return text.split(',').map(Number);
}

function checksum(numbers) {
  let total = 0;
  for (const number of numbers) total = (total * 31 + number) % 65521;
  return total;
}

function handleRequest(text) {
  return checksum(parse(text));
}

const text = Array.from({ length: 5000 }, (_, index) => index * index).join();
for (const end = Date.now() + 700; Date.now() < end; ) handleRequest(text);
