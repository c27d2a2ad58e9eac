package native

// move emits checked accesses, in which a lane's dwords lie stride bytes apart. Each chunk tries the
// patterns of addresses that whole vectors can serve, and falls back on gathering or scattering.
func (b *Builder) move(accesses []Access, stride int32) {
	b.eachChunk(func(l *lanes) {
		done := new(label)
		patterns := []func(l lanes, otherwise *label){func(l lanes, otherwise *label) { l.nearby(accesses, stride, otherwise) }}
		if accesses[0].Store {
			patterns[0] = func(l lanes, otherwise *label) { l.storeAdjacent(accesses, stride, otherwise) }
		}
		if dwords := accesses[0].Dwords; stride == 4 && (dwords == 2 || dwords == 4) {
			interleaved := func(l lanes, otherwise *label) { l.interleaved(accesses, otherwise) }
			if patterns = append(patterns, interleaved); accesses[0].Store {
				patterns = patterns[1:]
			}
		}
		otherwise := l.outOfLine(func() {
			l.scattered(accesses, stride)
			l.jump(done)
		})
		for _, pattern := range patterns[1:] {
			last, fresh := otherwise, *l
			otherwise = l.outOfLine(func() {
				pattern(fresh, last)
				l.jump(done)
			})
		}
		patterns[0](*l, otherwise)
		l.bind(done)
	})
}

// fromFirst returns the memory at the first lane's offset, and how far from it each lane's lies.
func (l *lanes) fromFirst() (memory operand, distances vec) {
	l.vex(vmovdTo, l.offsets().reg, register(rax))
	return at(hostBase, 0).by(int(rax)), l.op(vsub, l.offsets(), l.op1(vbroadcast, l.offsets()))
}

// nearby loads for lanes that all lie within 16 dwords from the first: uniform and adjacent addresses among them.
func (l *lanes) nearby(accesses []Access, stride int32, otherwise *label) {
	memory, distances := l.fromFirst()
	var reach int32
	for _, a := range accesses {
		reach = max(reach, a.Offset+int32(a.Dwords-1)*stride+chunkSize)
	}
	l.general(true, lea, rcx, at(rax, reach))
	l.general(true, cmp, rcx, register(hostSize))
	l.jumpIf(above, otherwise)
	l.jumpIfAny(l.compare(k5, vtest, distances, l.pool(^uint32(chunkSize-4))), otherwise)
	indices := l.shift(vshr, distances, 2)
	l.eachDword(accesses, func(a Access, i int) {
		l.put(a.Reg+i, l.reshaped(l.op(vpermd, indices, memory.plus(a.Offset+int32(i)*stride)), a.Shape), a.Keep)
	})
}

// eachDword gives each call the same free registers.
func (l *lanes) eachDword(accesses []Access, emit func(a Access, i int)) {
	free := l.next
	for _, a := range accesses {
		for i := range a.Dwords {
			l.next = free
			emit(a, i)
		}
	}
}

func (l *lanes) spaced(bytes uint32) vec {
	return l.table(func(lane uint32) uint32 { return lane * bytes })
}

// storeAdjacent stores for lanes whose dwords follow each other. Lanes that are off touch no memory.
func (l *lanes) storeAdjacent(accesses []Access, stride int32, otherwise *label) {
	memory, distances := l.fromFirst()
	l.general(false, cmp, rax, register(hostSize)) // the first lane may be off, with an offset that wraps round
	l.jumpIf(above, otherwise)
	l.jumpIfAny(l.compare(k5, vcmp, distances, l.spaced(4), isNotEqual), otherwise)
	l.eachDword(accesses, func(a Access, i int) {
		l.evex(vstore, l.loaded(vectorAt(a.Reg+i, l.chunk)).reg, 0, memory.plus(a.Offset+int32(i)*stride), l.exec())
	})
}

// requireRecords returns the memory of sixteen active lanes whose records of so many dwords follow each other.
func (l *lanes) requireRecords(dwords int, otherwise *label) operand {
	memory, distances := l.fromFirst()
	k := l.compare(k5, vcmp, distances, l.spaced(4*uint32(dwords)), isEqual)
	l.vex(kortestw, int(k), register(k))
	l.jumpIf(notBelow, otherwise) // the carry is set if all sixteen are
	return memory
}

// interleaved serves records of two or four dwords with whole vectors.
func (l *lanes) interleaved(accesses []Access, otherwise *label) {
	memory := l.requireRecords(accesses[0].Dwords, otherwise)
	free := l.next
	for _, a := range accesses {
		var registers, rows []vec
		for i := range a.Dwords {
			registers, rows = append(registers, vectorAt(a.Reg+i, l.chunk)), append(rows, memory.plus(a.Offset+int32(i)*chunkSize))
		}
		from, to := rows, registers
		if l.next = free; a.Store {
			from, to = registers, rows
		}
		for n := a.Dwords; n > 1; n /= 2 {
			from = l.riffled(from, a.Store)
		}
		for i, v := range from {
			l.evex(vstore, v.reg, 0, to[i], 0)
		}
	}
}

// riffled treats the vectors as one row of dwords. It interleaves its two halves, or undoes that.
func (l *lanes) riffled(row []vec, together bool) []vec {
	half, result := len(row)/2, make([]vec, len(row))
	for i := range half {
		for side := range uint32(2) {
			if together {
				indices := l.table(func(lane uint32) uint32 { return side*chunkLanes/2 + lane/2 + lane&1*chunkLanes })
				result[2*i+int(side)] = l.op3(vpermi2d, indices, row[i], row[half+i])
			} else {
				result[int(side)*half+i] = l.op3(vpermi2d, l.table(func(lane uint32) uint32 { return 2*lane + side }), row[2*i], row[2*i+1])
			}
		}
	}
	return result
}

func (l *lanes) scattered(accesses []Access, stride int32) {
	l.eachDword(accesses, func(a Access, i int) {
		memory := at(hostBase, a.Offset+int32(i)*stride).by(l.offsets().reg)
		l.vex(kmovw, int(k5), register(l.exec()))
		if a.Store {
			l.evex(vscatter, l.loaded(vectorAt(a.Reg+i, l.chunk)).reg, 0, memory, k5)
			return
		}
		v := l.op(vxor, l.offsets(), l.offsets())
		l.evex(vgather, v.reg, 0, memory, k5)
		l.put(a.Reg+i, l.reshaped(v, a.Shape), a.Keep)
	})
}
