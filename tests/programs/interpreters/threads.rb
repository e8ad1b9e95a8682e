# Two threads that compute, each in a function of its own, and one that sleeps in a callback.
def first_work = 1000.times { |n| n * n }
def second_work = 1000.times { |n| n + n }
def nap = sleep

def spin(seconds)
  stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + seconds
  yield while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
end

def first(seconds) = spin(seconds) { first_work }
def second(seconds) = spin(seconds) { second_work }
def sleeper = [1].each { nap }

Thread.new { sleeper }
seconds = Float(ARGV[0])
[Thread.new { first(seconds) }, Thread.new { second(seconds) }].each(&:join)
puts "done"
