/* The cost model's coefficients, which bench/tune fits to the times of many tilings. The fit also
 * absorbs what the model leaves out, so these are not measurements of the hardware. */

/* Cycles that a unit is busy for. */
TERM(instruction, 1.47)
TERM(least_product, 14.6)
TERM(shared_read, 0.671)
TERM(shared_copy, 0.666)
TERM(narrow_copy, 0.746)
TERM(bank_conflict, 1.18)
TERM(l2_byte, 0.0113)
TERM(lone_sector, 1.01)
TERM(team_byte, 0.00433)
TERM(bulk_store, 10.4)
TERM(read_byte, 0.066)
TERM(written_byte, 0.0739)

/* What a byte from L2 delays the traffic with memory. */
TERM(crossing_byte, 0.00733)

/* Factors on written bytes, by how they are written. */
TERM(aligned_32, 1.05)
TERM(aligned_128, 1.1)
TERM(row_stores, 0.924)
TERM(mapped_stores, 0.977)
TERM(lone_element, 4.41)

/* A warp's instructions. */
TERM(visit, 47.1)
TERM(vector, 8.77)
TERM(copy, 7.05)
TERM(step_before, 0.682)
TERM(tf32_operand, 9.58)
TERM(split_operand, 8.84)
TERM(half_operand, 8.98)
TERM(product, 5.04)
TERM(roll, 0.804)
TERM(step_after, 1.5)
TERM(vector_store, 16.1)
TERM(piece, 75.4)
TERM(scatter, 2.29)
TERM(sent_vector, 11.2)
TERM(bulk_row, 5.74)
TERM(stream_row, 27.8)
TERM(stream_line, 3.85)
TERM(mapped_line, 107)

/* Cycles of one block's own pace. */
TERM(own_instruction, 2.68)
TERM(fed_instruction, 3.5)
TERM(loader_instruction, 4)
TERM(store_instruction, 1.39)
TERM(stage, 35.4)
TERM(fed_stage, 100)
TERM(product_wait, 2.21)
TERM(deep_wait, 10)
TERM(fetch, 1320)
TERM(register_fetch, 585)
TERM(operand_fetch, 3500)
TERM(channel_fetch, 497)
TERM(round, 641)
TERM(piece_round, 425)

/* What is left of that pace with STAGGER; how much of a bulk store is waited for; and the price of
 * having no spare register. */
TERM(staggered, 0.46)
TERM(undrained, 0.623)
TERM(cramped, 0.0528)

/* Cycles to start a block and to pack its weights; and for the launches before and after. */
TERM(block, 7110)
TERM(packed_word, 214)
TERM(pack_launch, 7430)
TERM(packed_byte, 0.182)
TERM(join_launch, 4060)
TERM(joined_byte, 0.0948)
