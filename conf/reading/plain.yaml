# @package _global_
# As a plain script reads: nothing ahead and nothing cached. Shards still come in large blocks.
data: {readahead: 0, decoded_cache_gb: 0}
storage: {cache_gb: 0}
