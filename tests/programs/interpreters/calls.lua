-- Recursion, errors, coroutines and callbacks. Each line that makes a call has the callee's name.
local function tiny_left(n)
  return n + 1
end
local function tiny_right(n, ...)
  return n + 2
end
local function left(n)
  local result = tiny_left(n)
  return result
end
local function right(n)
  local padding, more = n, n
  local result = tiny_right(n, padding, more)
  return result
end
local function descend(depth)
  if depth == 0 then return 0 end
  local a = left(depth)
  local b = right(depth)
  return a + b + descend(depth - 1)
end

local function thrower(depth)
  if depth == 0 then error("planned") end
  return 1 + thrower(depth - 1)
end
local function catcher()
  local ok = pcall(thrower, 8)
  assert(not ok)
end

local function yielder(n)
  for i = 1, n do
    coroutine.yield(i)
    left(i)
  end
end
local function produce()
  pcall(yielder, 30)
end
local function consume()
  local routine = coroutine.create(produce)
  while coroutine.resume(routine) do end -- produce
end

local function key(n)
  return n * 7919 % 1009
end
local function compare(a, b)
  return key(a) < key(b)
end
local function sorter()
  local list = {}
  for i = 1, 40 do list[i] = i end
  table.sort(list, compare)
end

local function hot()
  local a, b = 1, 1
  for i = 1, 1500 do
    a = a + i
    b = ((b * 3 + i) ~ (b * 5 + i) ~ (b * 7 + i) ~ (b * 9 + i)) & 65535 -- hottest
    a = a & 255
  end
  return a + b
end

local function driver(rounds)
  local sum = 0
  for _ = 1, rounds do
    sum = sum + descend(150)
    for _ = 1, 10 do catcher() end
    for _ = 1, 3 do consume() end
    sorter()
    sum = sum + hot()
  end
  return sum
end

print(driver(tonumber(arg[1])))
