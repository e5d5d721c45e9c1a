#include "launch_cost.h"

int main() {
  getchar();  // Its turn on the GPU.
  return print_launch_cost();
}
