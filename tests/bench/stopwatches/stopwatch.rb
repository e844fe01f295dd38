# As tests/workloads/stopwatch.c.
def now_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def lost_ppm
  start = last = now_ns
  lost = 0
  while last - start < 101_000_000
    now = now_ns
    lost += now - last if now - last > 2000
    last = now
  end
  lost * 1_000_000 / (last - start)
end

def descend(depth) = depth.zero? ? lost_ppm : descend(depth - 1)

$stdout.sync = true
puts "ready"
$stdin.each_line { |line| puts Array.new(line.to_i) { descend(30) }.sort[line.to_i / 2] }
