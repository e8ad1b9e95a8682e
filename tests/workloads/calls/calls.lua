local function leaf(n)
  local state = 7
  for i = 0, n - 1 do state = (state * 5 + i) % 65521 end
  return state
end
local function middle(n) return leaf(n) + leaf(n + 1) end
local function outer(rounds)
  local sum = 0
  for round = 0, rounds - 1 do sum = bit.bxor(sum, middle(50 + round % 2)) end
  return sum
end
local sum = 0
for _ = 1, tonumber(arg[1]) do sum = sum + outer(1000) end
print(sum)
