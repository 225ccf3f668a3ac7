// In a slice, a caller; compiled plainly, the vendor's library. The function's arguments fill every
// register that can hold one, and some of the stack.

template <class... T>
double weighted_sum(T... values) {
  double sum = 0, place = 0;
  ((sum += ++place * values), ...);
  return sum;
}

extern "C" double hipblasWeigh(long a, long b, long c, long d, long e, long f, long g, long h,
                               double i, double j, double k, double l, double m, double n, double o,
                               double p, double q)
#ifndef PK_TARGET
{
  return weighted_sum(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q);
}
#else
    ;
#include <polykern/kernel.h>

double weigh() { return hipblasWeigh(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17); }
PK_EXPORT(weigh);
#endif
