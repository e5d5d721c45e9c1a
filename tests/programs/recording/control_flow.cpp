// Calls from unusual call sites, and calls that are left in unusual ways.
#include <dlfcn.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <stdexcept>
#include <thread>

#include "scenario.h"

namespace {

struct CallsWhenDestroyed {
  size_t tag;
  ~CallsWhenDestroyed() { printf("destroyed %zu: %d\n", tag, tagged_call(tag)); }
};

jmp_buf way_out;
ucontext_t main_context;
ucontext_t side_context;

void prepare_side_context(void (*function)()) {
  static char stack[256 * 1024];
  getcontext(&side_context);
  side_context.uc_stack = {stack, 0, sizeof stack};
  side_context.uc_link = &main_context;
  makecontext(&side_context, function, 0);
}

void jump_out_of_calls() {
  static int jumps = 0;
  while (++jumps <= 40) {
    if (setjmp(way_out) == 0) inside_a_call([] { longjmp(way_out, 1); });
  }
  tagged_call(1);
}

}  // namespace

SCENARIO(call_from_callback) {
  open_gpu();
  inside_a_call([] { tagged_call(1); });
  return tagged_call(2);
}

SCENARIO(calls_while_ending) {
  static CallsWhenDestroyed last{4};
  atexit([] { tagged_call(3); });
  std::thread([] {
    static thread_local CallsWhenDestroyed local{1};
    tagged_call(local.tag - 1);
    // Made after the tracer's own key, so this runs once the tracer has let the thread go.
    pthread_key_t key;
    pthread_key_create(&key, [](void*) { tagged_call(2); });
    pthread_setspecific(key, &key);
  }).join();
  return 0;
}

SCENARIO(first_call_in_exit_handler) {
  atexit([] { tagged_call(1); });
  return 3;
}

SCENARIO(nothing) { return 0; }

SCENARIO(throw_through_a_call) {
  open_gpu();
  try {
    inside_a_call([] {
      const CallsWhenDestroyed inner{1};
      throw std::runtime_error("thrown");
    });
  } catch (const std::exception& error) {
    puts(error.what());
  }
  Dl_info unwinder{};
  dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &unwinder);
  puts(unwinder.dli_fname);
  return tagged_call(2);
}

SCENARIO(cancel_inside_a_call) {
  open_gpu();
  std::thread([] {
    const CallsWhenDestroyed outer{1};
    inside_a_call([] {
      pthread_cancel(pthread_self());
      pause();
    });
    puts("not cancelled");
  }).join();
  return tagged_call(2);
}

// The library's functions are not cancellation points, so their wrappers may not be either.
SCENARIO(calls_with_cancellation_pending) {
  static bool finished = false;
  std::thread([] {
    pthread_cancel(pthread_self());
    open_gpu();
    for (int call = 0; call < 30'000; ++call) tagged_call(1);
    finished = true;
    pthread_testcancel();
    finished = false;
  }).join();
  printf("finished: %d\n", finished);
  return 0;
}

SCENARIO(jump_out_of_calls) {
  open_gpu();
  jump_out_of_calls();
  return 0;
}

SCENARIO(jump_out_of_calls_in_coroutine) {
  open_gpu();
  prepare_side_context(jump_out_of_calls);
  return swapcontext(&main_context, &side_context);
}

// Two calls on one thread, of which the first to start is the first to return.
SCENARIO(overlapping_calls) {
  open_gpu();
  prepare_side_context([] {
    inside_a_call([] { swapcontext(&side_context, &main_context); });
    tagged_call(1);
  });
  inside_a_call([] { swapcontext(&main_context, &side_context); });
  return swapcontext(&main_context, &side_context);
}
