"""The hook's dealings with Ray. Only `adapter` touches private names; none of this imports Ray first."""
