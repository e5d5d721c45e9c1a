// The real cuFFT, with no driver, fails with a status that does not say so.
//
// uses: toolkit no-driver
// build: -lcufft
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-no-driver
// culprit: cufftPlan1d
// line: the plan
// help has: driver
#include <cufft.h>
#include <stdio.h>
#include <stdlib.h>

static cufftHandle plan_spectrum(int samples) {
  cufftHandle plan;
  const cufftResult result = cufftPlan1d(&plan, samples, CUFFT_R2C, 1);  // the plan
  if (result != CUFFT_SUCCESS) {
    fprintf(stderr, "planning failed with %d\n", result);
    exit(1);
  }
  return plan;
}

int main(void) { return cufftDestroy(plan_spectrum(4096)); }
