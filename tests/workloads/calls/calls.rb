def leaf(n)
  state, i = 7, 0
  (state = (state * 5 + i) % 65521; i += 1) while i < n
  state
end

def middle(n) = leaf(n) + leaf(n + 1)

def outer(rounds)
  sum, round = 0, 0
  (sum ^= middle(50 + round % 2); round += 1) while round < rounds
  sum
end

puts Integer(ARGV[0]).times.sum { outer(1000) }
