// Indirect calls. A pointer that one kernel stores must be equal to, and callable as, another kernel's.
#include "check.h"

#include <new>

using Function = u32 (*)(u32);

BOTH NOINLINE u32 twice(u32 x) { return 2 * x; }
BOTH NOINLINE u32 scramble(u32 x) { return mix(x); }
BOTH NOINLINE u32 digitSum(u32 x) {
  u32 sum = 0;
  for (; x; x /= 10) sum += x % 10;
  return sum;
}

BOTH Function choose(u32 x) { return x % 3 == 0 ? twice : x % 3 == 1 ? scramble : digitSum; }

BOTH NOINLINE u32 callAtTail(Function f, u32 x) { return f(x + 1); }
BOTH NOINLINE u32 callTwice(Function f, u32 x) { return f(f(x)) + 1; }
BOTH u32 passAsArgument(u32 x) { return callAtTail(choose(x), x) ^ callTwice(choose(x >> 8), x); }

// The loader fills this in from relocations.
__device__ Function table[3] = {twice, scramble, digitSum};

__global__ void callFromTable(u32 *values, u32 uniformChoice) {
  u32 x = values[globalIndex()];
  values[globalIndex()] = table[uniformChoice](table[x % 3](x));
}

__global__ void storePointers(const u32 *values, Function *pointers) {
  pointers[globalIndex()] = choose(values[globalIndex()]);
}

__global__ void callStoredPointers(u32 *values, const Function *pointers) {
  u32 x = values[globalIndex()];
  Function f = pointers[globalIndex()];
  values[globalIndex()] = f(x) + 10 * (f == scramble) + 100 * (f == table[2]);
}

__global__ void callArgument(u32 *values, Function f) { values[globalIndex()] = f(values[globalIndex()]); }

struct Shape {
  u32 size;
  BOTH explicit Shape(u32 size) : size(size) {}
  BOTH virtual u32 area() const { return size; }
  BOTH virtual u32 grown() { return size++, area(); }
};

struct Square : Shape {
  using Shape::Shape;
  BOTH u32 area() const override { return size * size; }
};

struct Stairs : Shape {
  using Shape::Shape;
  BOTH u32 area() const override {
    u32 sum = 0;
    for (u32 i = 0; i < size % 9; i++) sum += mix(i);
    return sum;
  }
  BOTH u32 grown() override { return Shape::grown() + 1; }
};

struct alignas(Shape) Slot {
  u8 bytes[sizeof(Shape)];
};

BOTH Shape *construct(Slot *slot, u32 x) {
  if (x % 3 == 0) return new (slot) Shape(x);
  if (x % 3 == 1) return new (slot) Square(x);
  return new (slot) Stairs(x);
}

__global__ void constructShapes(const u32 *values, Slot *slots) { construct(&slots[globalIndex()], values[globalIndex()]); }

__global__ void useShapes(u32 *values, Slot *slots) {
  Shape *shape = reinterpret_cast<Shape *>(&slots[globalIndex()]);
  u32 before = shape->area();
  values[globalIndex()] = before + shape->grown();
}

int main() {
  start();
  const u32 n = 192;
  auto seeds = noise(n);
  expectSame<passAsArgument>("as argument", seeds);

  Buffer<u32> values(seeds);
  callFromTable<<<2, 96>>>(values, 2);
  expectEqual("from table", values.read(), generate(n, [&](u32 i) { return digitSum(choose(seeds[i])(seeds[i])); }));

  values.write(seeds);
  Buffer<Function> pointers(n);
  storePointers<<<2, 96>>>(values, pointers);
  callStoredPointers<<<2, 96>>>(values, pointers);
  expectEqual("stored and compared", values.read(), generate(n, [&](u32 i) {
    u32 x = seeds[i];
    return choose(x)(x) + 10 * (x % 3 == 1) + 100 * (x % 3 == 2);
  }));

  Function seenByHost[3];
  OK(hipMemcpyFromSymbol(seenByHost, HIP_SYMBOL(table), sizeof seenByHost));
  auto stored = pointers.read();
  for (u32 i = 0; i < n; i++) expect("the host sees the same pointers", stored[i] == seenByHost[seeds[i] % 3]);
  values.write(seeds);
  callArgument<<<2, 96>>>(values, seenByHost[1]);
  expectEqual("through the host", values.read(), generate(n, [&](u32 i) { return mix(seeds[i]); }));

  values.write(seeds);
  Buffer<Slot> slots(n);
  constructShapes<<<2, 96>>>(values, slots);
  useShapes<<<2, 96>>>(values, slots);
  expectEqual("virtual", values.read(), generate(n, [&](u32 i) {
    Slot slot;
    Shape *shape = construct(&slot, seeds[i]);
    u32 before = shape->area();
    return before + shape->grown();
  }));
  return finish();
}
