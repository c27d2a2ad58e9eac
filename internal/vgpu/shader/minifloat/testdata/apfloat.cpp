// Prints how LLVM rounds doubles to the small formats: format, the double's bits, the code, and its value's bits.
#include <llvm/ADT/APFloat.h>

#include <cmath>
#include <cstdio>

using llvm::APFloat;

int main() {
  const llvm::fltSemantics *formats[] = {&APFloat::Float8E4M3FN(),   &APFloat::Float8E5M2(),   &APFloat::Float8E4M3FNUZ(),
                                         &APFloat::Float8E5M2FNUZ(), &APFloat::Float6E2M3FN(), &APFloat::Float6E3M2FN(),
                                         &APFloat::Float4E2M1FN()};
  for (int format = 0; format < 7; format++)
    for (int exponent = -20; exponent <= 17; exponent++)
      for (int step = -63; step <= 63; step++) {
        APFloat given(std::ldexp(step / 32.0, exponent)), rounded = given;
        bool inexact;
        rounded.convert(*formats[format], APFloat::rmNearestTiesToEven, &inexact);
        printf("%d %lu %lu %lu\n", format, given.bitcastToAPInt().getZExtValue(), rounded.bitcastToAPInt().getZExtValue(),
               APFloat(rounded.convertToDouble()).bitcastToAPInt().getZExtValue());
      }
}
