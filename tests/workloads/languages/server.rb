# The server that tests/e2e/languages.py describes, and other commands for what is Ruby's own.
require "json"

def cpu_ns = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)

# So that a turn takes as long when it is compiled.
SCALE = defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled? ? 6 : 1

def spin(steps)
  steps *= SCALE
  sum = step = 0
  sum ^= step while (step += 1) < steps
  sum
end

module Taxed
  def tax = spin(40_000)
end

class Cart
  include Taxed

  def self.build = spin(20_000)

  def total
    [1, 2, 3].each { spin(20_000) } # line of total
  end

  define_method(:defined) { spin(20_000) }

  def rescuing
    raise "expected"
  rescue RuntimeError
    spin(20_000) # line of rescue
  end

  def matching
    "sets $~" =~ /s/
    [1].each { [1].each { spin(20_000) } }
  end
end

class Größe
  def 価格 = spin(20_000)

  define_method("a;b\e[31m\n\xff".b.to_sym) { spin(20_000) }
end

Point = Struct.new(:x) do
  def norm = spin(20_000)
end

class Server
  def initialize
    @cart = Cart.new
    @made = 0
  end

  def checkout = @cart.total
  def invoice = @cart.tax
  def open = Cart.build

  def turn(name, truth, function)
    start = cpu_ns
    send(name)
    truth[function] += cpu_ns - start
    sleep 0.001
  end

  def serve(rounds, churn = false)
    truth = Hash.new(0)
    while (rounds -= 1) >= 0
      turn(:checkout, truth, "Cart#total")
      turn(:invoice, truth, "Taxed#tax")
      turn(:open, truth, "Cart.build")
      make_code if churn
      GC.compact if churn && rounds % 25 == 0
    end
    truth.to_json
  end

  def churn(rounds) = serve(rounds, true)

  # All the names in one piece of code have the same number, which is that of its file too.
  def make_code
    number = format("%06d", @made += 1)
    eval(<<~CODE, TOPLEVEL_BINDING, "made#{number}", @made % 5 + 1)
      class Made#{number}
        def outer#{number} = [1].each { inner#{number} }
        def inner#{number} = spin(8_000)
        [1].each { spin(4_000) }
        new.outer#{number}
      end
    CODE
    Object.send(:remove_const, "Made#{number}")
    GC.start(full_mark: false) if @made % 8 == 0
  end

  def kinds(rounds)
    alone = Object.new
    def alone.single = spin(20_000)
    rounds.times do
      @cart.defined
      @cart.rescuing
      @cart.matching
      lengthy
      Größe.instance_methods(false).each { |name| Größe.new.send(name) }
      Point.new.norm
      alone.single
      Fiber.new { in_fiber }.resume
      [2, 1].sort { |a, b| spin(20_000) && a <=> b }
      JSON.generate([Encoded.new])
    end
  end

  class Encoded
    def to_json(*) = spin(20_000).to_s
  end

  class_eval("def lengthy\n#{"  @last = :value\n" * 3000}  spin(20_000)\nend", "lengthy.rb", 1)

  def in_fiber = spin(20_000)

  # Frames are pushed and popped all the time.
  def calls(rounds)
    while (rounds -= 1) >= 0
      left(rounds)
      right
    end
  end

  def left(number) = left_leaf(number, 1).succ.pred
  def left_leaf(a, b) = a + b
  def right = [1].each { right_leaf }
  def right_leaf = nil

  def descend(depth) = depth.zero? ? spin(400_000) : descend(depth - 1)

  def sleepers(_)
    @queue = Queue.new
    threads = [Thread.new { wait_for_work }, Thread.new { doze }]
    Thread.pass until threads.all?(&:stop?)
  end

  def wait_for_work = @queue.pop
  def doze = sleep

  def contend(rounds)
    threads = %i[checkout invoice].map do |name|
      Thread.new do
        rounds.times { send(name) && Thread.pass }
        Thread.current.native_thread_id
      end
    end
    threads.map(&:value).to_json
  end

  def forked(rounds) = Process.wait(fork { rounds.times { checkout } }).to_json

  def run
    puts "ready"
    while (line = $stdin.gets)
      command, number = line.split
      answer = send(command, number.to_i)
      puts answer.is_a?(String) ? answer : "done"
    end
  end
end

$stdout.sync = true
Server.new.run
