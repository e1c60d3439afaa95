#!/bin/bash
# Writes each fuzz target's first inputs into FOLDER/TARGET/. A target's opening comment gives their layout.
set -euo pipefail
folder=${1:?usage: write-seeds.sh FOLDER}
count=0

# seed TARGET LINE...: the lines, with their backslash escapes expanded and no newline after the last.
seed() {
    local target=$1 IFS=$'\n'
    shift
    mkdir -p "$folder/$target"
    count=$((count + 1))
    printf '%b' "$*" >"$folder/$target/seed-$count"
}

# npy VERSION DESCR FORTRAN_ORDER SHAPE DATA: a file as escapes, without its magic.
npy() {
    local header="{'descr': '$2', 'fortran_order': $3, 'shape': $4, }" wide=''
    [ "$1" = 1 ] || wide='\x00\x00'
    printf '\\x%02x\\x00\\x%02x\\x00%s%s\\n%s' "$1" $((${#header} + 1)) "$wide" "$header" "$5"
}

part() {
    printf -- '--X\\r\\nContent-Disposition: form-data; name=%s\\r\\n\\r\\n%s\\r\\n' "$1" "$2"
}

seed json matmul '{"a": [[1, 2.5e0], [-3, NaN]], "b": [["Infinity"], [true]], "c": 1, "beta": 2, "dtype": "f32"}'
seed json matmul '\xef\xbb\xbf{"a": [1, 2], "b": "w",\r' '"c": null, "top_k": 2, "activation": "relu"}'
seed json matmul '{"a": {"data": [[1, 2]], "dtype": "c64"}, "b": [3], "alpha": [0, 1], "trans_a": "conj"}'
seed json add '{"a": {"data": [1, 2, 3, 4], "shape": [2, 2], "strides": [-1, 2], "offset": 1}, "b": 9007199254740993}'
seed json einsum '{"equation": "i,...i", "a": "counts", "b": {"name": "w", "dtype": "i32", "shape": [2, 3]}}'
seed json einsum '{"equation": "ij,j,k,k", "operands": ["w", {"name": "counts"}, [1, 2], {"data": [3, 4]}, 5]}'
seed json steps '{"inputs": {"x": [[1, 2]], "v": {"name": "w", "shape": [3, 2], "strides": [1, 3]}}, "verify": true,' \
    '"steps": [{"op": "matmul", "a": "x", "b": "w", "activation": "gelu", "as": "h", "store": "y", "ttl_s": 1},' \
    '{"op": "add", "a": {"name": "h", "dtype": "f16", "shape": [2], "strides": [-1], "offset": 2}, "b": "x", "as": "x"},' \
    '{"op": "einsum", "equation": "ij,j,kj", "operands": ["x", {"name": "v", "shape": [2], "offset": 1}, "v"],' \
    '"dtype": "bf16", "as": "q"}, {"op": "search", "a": "q", "b": "w", "top_k": 1}]}'
seed json put '{"base64": "AAA\\/AAAAAEA=", "shape": [4], "dtype": "bf16", "name": "x", "timings": {"total_ms": 1}}'
seed json put '{"data": [[1e18, -9223372036854775808], [2.0, 0]], "dtype": "int64"}'
seed json put '1,2' '3,4'

magic='\x93NUMPY'
seed npy matmul '' "$(npy 1 '<f4' False '(1, 2)' abcdefgh)$magic$(npy 2 '>i2' True '(2, 2)' abcdefgh)"
seed npy add 'b=w' "$(npy 3 '|b1' False '()' '\x01')"
seed npy matmul 'a=counts&b=counts' "$(npy 1 '<u8' False '(0, 4294967296)' '')"
seed npy put 'dtype=f16' "$(npy 1 '<V2' False '(2L,)' abcd)"
seed npy put 'dtype=c128' "$(npy 1 '>c8' True '(1, 2, 1)' abcdefghijklmnop)"

seed csv put '' '\xef\xbb\xbfRun 7;;\r' '"x";"y ""z""";w\r' '1.234,5;-2;TRUE\r' '# note' '4;5e3;nan\r' ';;'
seed csv put 'dtype=i32' ',0,1' '0,1,2' '"a' 'b","3,000.0",4'
seed csv put 'header=true&row_names=true&decimal=comma' 'id\t2019' 'a\t1,5' 'Total\t#N/A'
seed csv matmul 'b=counts' '"V1" "V2" "V3"' '"1"  1 2.5\t3 # first'
seed csv put '' '1,5;-2,25;3;4e1;5;6;7;8;9;10;11;12;13' '1,5;-2,25;3;4e1;5;6;7;8;9;10;11;12;13,0000000000000000000000000001'

# escaped COMMAND...: its output as escapes.
escaped() {
    "$@" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g'
}

# zipped METHOD FILE: an archive that holds the file as a.npy and as arr_0.npy.
zipped() {
    printf '%b' "$2" | python3 -c '
import io, sys, zipfile
file, content = io.BytesIO(), sys.stdin.buffer.read()
with zipfile.ZipFile(file, "w") as archive:
    for name in "a.npy", "arr_0.npy":
        archive.writestr(zipfile.ZipInfo(name), content, int(sys.argv[1]))
sys.stdout.buffer.write(file.getvalue())' "$1"
}

gzipped() {
    printf '%b' "$1" | gzip -n
}

square=$magic$(npy 1 '>i2' True '(2, 2)' abcdefgh)
header='{"__metadata__":{},"a":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]},'
header+='"b":{"dtype":"BOOL","shape":[2],"data_offsets":[4,6]}}'
tensors=$(printf '\\x%02x\\x00\\x00\\x00\\x00\\x00\\x00\\x00%sabcd\\x01\\x00' ${#header} "$header")
seed archives matmul '' '' "$(escaped zipped 0 "$square")"
seed archives put 'key=a' '' "$(escaped zipped 8 "$square")"
seed archives matmul '' '' "$tensors"
seed archives put '' '' "$(escaped gzipped "$tensors")"
seed archives add '' gzip "$(escaped gzipped "$square")$(escaped gzipped "$square")"

seed multipart matmul 'boundary=X' "$(part a "$(escaped gzipped '1,2\n')")$(part b "$tensors")$(part header false)--X--"
seed multipart matmul 'boundary=X' "$(part a '[[1, 2]]')$(part '"b"' w)$(part alpha 2)--X--\r\n"
seed multipart matmul ' x="a;\\""; boundary="X"; y=z' \
    "preamble\r\n$(part '"a"; filename="a"' "$magic$(npy 1 '|i1' False '(3,)' '\r\n-')")$(part b '"counts"')--X--"
seed multipart matmul 'boundary=X' "$(part b '{"data": [1], "dtype": "f16"}')$(part c null)$(part a '[1]')--X--"
seed multipart einsum 'boundary=X' "$(part operands w)$(part operands '[1, 2, 3]')$(part equation ij)--X--"
seed multipart steps 'boundary=X' \
    "$(part x '[1]')$(part steps '[{"op": "add", "a": "x", "b": "y"}]')$(part '"inputs[y]"' w)$(part format npy)--X--"

operands='{"a": [[1]], "b": [[2]]}'
seed options matmul 'alpha=1e 16&beta=0&trans_a=1&trans_b=conj&dtype=f16&out_dtype=f32&top_k=1&verify' '' "$operands"
seed options add 'alpha=[1, 2]&beta=3,4&dtype=complex64&store=x&ttl_s=1.5&async=TRUE&timeout_ms=10' '' "$operands"
seed options einsum 'equation=ij,kj&a=w&b=w&device=1&kernel=naive&work_group=4x4&launch=host&precision=tf32' '' ''
seed options matmul 'm=1&n=2&k=2&dtype=i8&device=cpu' 'application/x-npy;q=0.5, application/json' 'abcdef12345678'
seed options matmul 'm=1&n=3&k=2&dtype=f32&b=w&activation=gelu' 'application/octet-stream' 'abcdefgh'
seed options get 'format=base64' '*/*' ''

seed einsum 'bij,bjk->bik' 234 245 5
seed einsum '...ij, ...jk' 7123 834
seed einsum 'p,jxpi->ijx' 2 4622
seed einsum 'iij->j' 334
seed einsum 'pi,qj,rk,sl,pqrs->ijkl' 23 34 45 52 2345 2
seed einsum 'abcdefw,abghijx,cdghkly,efijklz' 2222222 2222222 2222222 2222222
seed einsum 'ab,bc,cd,de,ef,fg,gh,hi,ij,j...,,a' 23 34 45 56 62 27 72 23 34 43 '' 2
seed einsum 'iiA,k...->...' 330 99

tensor='"shape": [1, 2], "datatype": "FP16"'
seed inference "{\"id\": \"x\", \"inputs\": [{\"name\": \"a\", $tensor, \"parameters\": {\"binary_data_size\": 4}}, \
{\"name\": \"b\", $tensor, \"data\": [1, 2]}], \"parameters\": {\"trans_b\": true, \"binary_data_output\": true}}" abcd
seed inference '{"inputs": [{"name": "a", "shape": [2], "datatype": "BOOL", "data": [true, false]}], '\
'"outputs": [{"name": "indices", "parameters": {"binary_data": false}}, {"name": "result"}], '\
'"parameters": {"b": "w", "top_k": 1, "priority": 1, "timeout": 1000}}'

seed tokens 3f9c '9d2b name=search store=8G memory=2GiB weight=0.5 shared # a team' '77b8 name=search read_only metrics' '# none'
seed tokens 'a#b==' 'a#b== store=0' 'c name=uid-1000 weight=2' 'd name=uid-1000 weight=2'
