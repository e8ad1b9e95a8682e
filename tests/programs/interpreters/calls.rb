# Recursion, exceptions, fibers and callbacks. Each line that makes a call has the callee's name.
def tiny_left(n)
  n + 1
end

def tiny_right(n, padding)
  n + padding
end

def left(n)
  tiny_left(n) + 1
end

def right(n)
  padding = 2
  tiny_right(n, padding) + 1
end

def descend(depth)
  return 0 if depth == 0
  a = left(depth)
  b = right(depth)
  a + b + descend(depth - 1)
end

def thrower(depth)
  raise ArgumentError if depth == 0
  1 + thrower(depth - 1)
end

def catcher
  thrower(8) rescue 0
end

def yielder(n)
  while (n -= 1) > 0
    Fiber.yield n
    left(n)
  end
end

def consume
  fiber = Fiber.new { yielder(30) }
  fiber.resume while fiber.alive?
end

def key(n)
  n * 7919 % 1009
end

LIST = (1..40).to_a
def sorter
  LIST.sort { |a, b| key(a) <=> key(b) } # block in sorter
end

def hot
  a = b = i = 1
  while (i += 1) < 1000
    a += i
    b = ((b * 3 + i) % 7 + (b * 5 + i) % 11 + (b * 7 + i) % 13 + (b * 9 + i) % 17) & 65535 # hottest
    a &= 255
  end
  a + b
end

def driver(rounds)
  sum = 0
  while (rounds -= 1) >= 0
    sum += descend(150)
    catcher + catcher + catcher
    consume
    sorter
    sum += hot
  end
  sum
end

puts driver(Integer(ARGV[0]))
